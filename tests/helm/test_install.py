"""The chart against a real API server and real controllers. With no kubelet, pods are made but never start."""

import contextlib
import json
import secrets
import shutil
import subprocess
import uuid

import pytest

from tests.helm.charts import CHART, EVERYTHING, JOB, tool
from tests.support.servers import free_port, is_listening, running, wait_until

KINDS = "deployments,cronjobs,jobs,pods,services,configmaps,secrets,serviceaccounts,networkpolicies"
WITH_JOB = {"job": {"file": JOB}}


@pytest.fixture(scope="module")
def kubeconfig(require, tmp_path_factory):
    for program in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl"):
        require(shutil.which(program), program)
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    key, tokens, config, port = folder / "accounts.key", folder / "tokens.csv", folder / "config", free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tokens.write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config.touch(0o600)
    config.write_text(json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}], "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }))  # fmt: skip
    with contextlib.ExitStack() as stack:
        stack.enter_context(running([
            "etcd", f"--data-dir={folder / 'etcd'}", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
        ]))  # fmt: skip
        stack.enter_context(running([
            "kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={port}", f"--cert-dir={folder}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            f"--token-auth-file={tokens}", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
            f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={cluster['server']}",
        ]))  # fmt: skip
        wait_until(
            lambda: is_listening(port) and tool("kubectl", "get", "--raw=/readyz", kubeconfig=config).stdout == "ok",
            "the API server",
        )
        stack.enter_context(running([
            "kube-controller-manager", f"--kubeconfig={config}", "--secure-port=0", "--leader-elect=false",
            "--controllers=deployment,replicaset,job,serviceaccount,garbagecollector",
        ]))  # fmt: skip
        yield config


class Namespace:
    """A new namespace that enforces Pod Security "restricted"."""

    def __init__(self, kubeconfig):
        self._kubeconfig, self._name = kubeconfig, f"n{uuid.uuid4().hex}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self._name, "labels": labels}}
        self.kubectl("create", "--filename=-", given=json.dumps(manifest))

    def _run(self, *command, given=""):
        done = tool(*command, f"--namespace={self._name}", given=given, kubeconfig=self._kubeconfig)
        if done.returncode or done.stderr:  # a warning is an error
            raise RuntimeError(done.stderr)
        return done.stdout

    def kubectl(self, *arguments, given=""):
        return self._run("kubectl", f"--cache-dir={self._kubeconfig.parent / 'cache'}", *arguments, given=given)

    def helm(self, verb, values, release="x"):
        return self._run("helm", verb, release, CHART, "--values=-", given=json.dumps(values))

    def uninstall(self):
        self._run("helm", "uninstall", "x")

    def get(self, kinds, selector="app.kubernetes.io/name=dtdask"):
        return json.loads(self.kubectl("get", kinds, f"--selector={selector}", "--output=json"))["items"]

    def waiting_pods(self, count, selector="app.kubernetes.io/name=dtdask"):
        def found():
            waiting = [pod for pod in self.get("pods", selector) if pod["status"]["phase"] == "Pending"]
            return len(waiting) == count and waiting

        return wait_until(found, f"{count} pods", 30)

    def end_the_jobs_pod(self, status, conditions=()):
        """Reports what a kubelet would."""
        (pod,) = self.waiting_pods(1, "app.kubernetes.io/component=job")
        name = pod["spec"]["containers"][0]["name"]
        ended = {"name": name, "state": {"terminated": {"exitCode": status, "finishedAt": "2020-01-01T00:00:00Z"}}}
        patch = {"status": {"phase": "Failed", "containerStatuses": [ended], "conditions": list(conditions)}}
        self.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", f"--patch={json.dumps(patch)}")

    def failure(self):
        def reasons():
            (job,) = self.get("jobs")
            return [found["reason"] for found in job["status"].get("conditions", []) if found["type"] == "Failed"]

        return wait_until(reasons, "the Job to fail", 30)[0]


@pytest.fixture
def namespace(kubeconfig):
    return Namespace(kubeconfig)


def identities(items):
    return {(item["metadata"]["uid"], item["metadata"].get("generation")) for item in items}


def test_install_upgrade_and_uninstall(namespace):
    namespace.helm("install", WITH_JOB)
    namespace.waiting_pods(4)
    (secret,), untouched = namespace.get("secrets"), identities(namespace.get("jobs,pods"))

    namespace.helm("upgrade", WITH_JOB | {"worker": {"replicas": 3}})
    namespace.waiting_pods(5)
    assert namespace.get("secrets")[0]["data"] == secret["data"]
    key = namespace.kubectl("get", "secret", "x-tls", '--output=go-template={{index .data "tls.key" | base64decode}}')
    assert "PRIVATE KEY" in key  # as the manual fetches it
    assert untouched < identities(namespace.get("jobs,pods"))

    (old,), cluster = namespace.get("jobs"), identities(namespace.get("deployments"))
    changed = {"job": {"file": JOB + "gray = true\n"}, "worker": {"replicas": 3}}
    namespace.helm("upgrade", changed)
    (new,) = namespace.get("jobs")
    assert new["metadata"]["name"] != old["metadata"]["name"]
    assert identities(namespace.get("deployments")) == cluster

    namespace.kubectl("delete", "job", new["metadata"]["name"])
    namespace.helm("upgrade", changed)
    assert len(namespace.get("jobs")) == 1

    namespace.uninstall()
    wait_until(lambda: not namespace.get(KINDS), "everything to go", 30)


def test_deleting_the_secret_renews_the_certificate_and_the_pods(namespace):
    namespace.helm("install", {})
    (old,) = namespace.get("secrets")
    namespace.kubectl("delete", "secret", "x-tls")
    namespace.helm("upgrade", {})
    assert namespace.get("secrets")[0]["data"]["ca.crt"] != old["data"]["ca.crt"]
    namespace.helm("upgrade", {})
    assert [found["metadata"]["generation"] for found in namespace.get("deployments")] == [2, 2]


@pytest.mark.parametrize("is_scheduled", [False, True])
def test_every_value_and_the_longest_name_are_accepted(namespace, is_scheduled):
    job = EVERYTHING["job"] | ({} if is_scheduled else {"schedule": "", "timeZone": ""})
    notes = namespace.helm("install", EVERYTHING | {"job": job}, release="x" * 53)
    if is_scheduled:
        (name,) = (found["metadata"]["name"] for found in namespace.get("cronjobs"))
        assert f"get cronjob {name}\n" in notes
        namespace.kubectl("create", "job", "now", f"--from=cronjob/{name}")
    for pod in namespace.waiting_pods(5):
        assert pod["spec"]["securityContext"]["runAsUser"] == 1000700000
        assert "fsGroup" not in pod["spec"]["securityContext"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"volumes": [{"name": "host", "hostPath": {"path": "/footage"}}]}, "would violate PodSecurity"),
        ({"worker": {"tolerations": [{"key": "spot", "opperator": "Exists"}]}}, "opperator"),
    ],
)
def test_the_server_objects_to_what_the_schema_cannot_see(namespace, values, cause):
    with pytest.raises(RuntimeError, match=cause):
        namespace.helm("install", values)


@pytest.mark.parametrize("status", [2, 3])
def test_a_job_that_would_end_the_same_way_is_not_retried(namespace, status):
    namespace.helm("install", WITH_JOB)
    namespace.end_the_jobs_pod(status)
    assert namespace.failure() == "PodFailurePolicy"


def test_outages_are_retried_and_evictions_are_not_counted(namespace):
    namespace.helm("install", {"job": {"file": JOB, "retries": 1}})
    namespace.end_the_jobs_pod(130, [{"type": "DisruptionTarget", "status": "True"}])
    namespace.end_the_jobs_pod(1)
    namespace.end_the_jobs_pod(137)
    assert namespace.failure() == "BackoffLimitExceeded"
