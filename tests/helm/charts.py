"""Rendering the chart, and running what it renders as processes on loopback."""

import base64
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import servers

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
JOB = 'command = "extract"\ncorpus = "s3://footage/clips"\nout = "s3://footage/features.zarr"\n'

# Every value that the templates read, so that each branch meets the API server.
_APART = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "database"}}}
_PLACED = {
    "nodeSelector": {"pool": "video"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]}},
}
NIGHTLY = {"schedule": "0 2 * * *", "timeZone": "Europe/Paris"}
_JOB = {"file": JOB, "flags": ["--json"], "retries": 2, "notify": {"existingSecret": "hook", "key": "address"}}
EVERYTHING = {
    "image": {"repository": "team/dtdask", "tag": "1.10", "pullPolicy": "Always", "pullSecrets": ["pull"]},
    "job": _JOB | {"resources": {"limits": {"cpu": 2}}} | NIGHTLY | _PLACED,
    "worker": {"replicas": 3, "cores": 4, "gpu": True, "memory": "8192Mi"} | _PLACED,
    "scheduler": {"resources": {"limits": {"ephemeral-storage": "30Gi"}}} | _PLACED,
    "s3": {"existingSecret": "keys", "endpoint": "http://minio:9000", "region": "eu-west-1"},
    "serviceAccount": {"annotations": {"example.com/role": "reader"}},
    "tls": {"existingSecret": "mine"},
    "networkPolicy": {"clients": [{"podSelector": {"matchLabels": {"app": "notebook"}}}]},
    "podSecurityContext": {"runAsUser": 1000700000, "fsGroup": None, "supplementalGroups": [5]},
    "scratch": "1Ti",
    "env": {"TZ": "UTC"},
    "volumes": [{"name": "footage", "persistentVolumeClaim": {"claimName": "footage"}}],
    "volumeMounts": [{"name": "footage", "mountPath": "/footage"}],
}


def tool(*command, given="", kubeconfig=os.devnull):
    """Runs helm or kubectl, blind to whatever cluster the developer's own settings name."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBE"))}
    env |= {"KUBECONFIG": str(kubeconfig)}
    return subprocess.run(list(map(str, command)), input=given, env=env, capture_output=True, text=True, timeout=90)


def template(values, release="x"):
    return tool("helm", "template", release, CHART, "--namespace=video", "--values=-", given=json.dumps(values))


def render(values, release="x"):
    done = template(values, release)
    assert (done.returncode, done.stderr) == (0, "")
    return [manifest for manifest in yaml.safe_load_all(done.stdout) if manifest]


def of_kind(manifests, kind):
    return {manifest["metadata"]["name"]: manifest for manifest in manifests if manifest["kind"] == kind}


def pods(manifests):
    """The pod templates, by component."""
    owners = [manifest for manifest in manifests if manifest["kind"] in ("Deployment", "Job")]
    owners += [manifest["spec"]["jobTemplate"] for manifest in of_kind(manifests, "CronJob").values()]
    templates = [owner["spec"]["template"] for owner in owners]
    return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in templates}


def expanded(text, env):
    """What a kubelet makes of $(NAME) and $$."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


class LocalPod:
    """A pod whose volumes are folders. Only addresses and mount paths differ from its manifest."""

    def __init__(self, manifests, component, folder, ports):
        self._manifests, self._folder, self._ports = manifests, folder, ports
        self.spec = pods(manifests)[component]["spec"]
        self._mounts = {m["mountPath"]: folder / m["name"] for m in self.spec["containers"][0]["volumeMounts"]}
        self.scratch, self.log = self._mounts["/tmp"], folder / "log"
        for volume in self.spec["volumes"]:
            (folder / volume["name"]).mkdir(parents=True)
            for name, text in self._files(volume).items():
                (folder / volume["name"] / name).write_text(text)

    @contextlib.contextmanager
    def running(self, kind="containers", **options):
        (container,) = self.spec[kind]
        env = self.env(container)
        command = [self._local(expanded(word, env)) for word in container["command"] + container["args"]]
        # Nothing is inherited, least of all the keys that the tests themselves use.
        forget = [word for name in os.environ.keys() - env.keys() for word in ("-u", name)]
        with self.log.open("a") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.scratch} | options
            with servers.running(["env", *forget, *command], env, **options) as process:
                yield process

    def env(self, container):
        env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}  # the image's part
        for source in container.get("envFrom", []):
            env |= self._secret(source["secretRef"]["name"])
        for item in container["env"]:
            if "value" in item:
                env[item["name"]] = self._local(expanded(item["value"], env))
            else:
                env[item["name"]] = {"status.podIP": "127.0.0.1"}[item["valueFrom"]["fieldRef"]["fieldPath"]]
        return env

    def _secret(self, name):
        data = of_kind(self._manifests, "Secret")[name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _files(self, volume):
        if "secret" in volume:
            data = self._secret(volume["secret"]["secretName"])
            return {item["path"]: data[item["key"]] for item in volume["secret"]["items"]}
        if "configMap" in volume:
            data = of_kind(self._manifests, "ConfigMap")[volume["configMap"]["name"]]["data"]
            return {name: self._local(text) for name, text in data.items()}
        assert "emptyDir" in volume
        return {}

    def _local(self, text):
        ((name, service),) = of_kind(self._manifests, "Service").items()
        (port,) = service["spec"]["ports"]
        target = self.port(port["targetPort"])
        swaps = {f"{name}.{service['metadata']['namespace']}.svc:{port['port']}": f"127.0.0.1:{target}"}
        swaps |= {"0.0.0.0": "127.0.0.1"} | self._mounts | self._ports
        # In one pass, since the new paths begin with /tmp too.
        return re.sub("|".join(rf"(?<!\w){re.escape(old)}\b" for old in swaps), lambda old: str(swaps[old[0]]), text)

    def port(self, name):
        """What stands in for a named port of the scheduler's."""
        ports = pods(self._manifests)["scheduler"]["spec"]["containers"][0]["ports"]
        return self._ports[str(next(port["containerPort"] for port in ports if port["name"] == name))]
