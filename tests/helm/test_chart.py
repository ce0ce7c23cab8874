"""What the chart renders, and what it refuses."""

import json
import re
import tomllib

import pytest
import yaml
from dask.utils import parse_bytes
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import dtdask
from tests.helm.charts import CHART, EVERYTHING, JOB, NIGHTLY, ROOT, expanded, of_kind, pods, render, template, tool

HOOK = "https://example.invalid/hunter2"


@pytest.fixture(scope="module")
def defaults():
    return render({"job": {"file": JOB}})


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def test_it_lints_and_names_this_version():
    assert tool("helm", "lint", "--strict", CHART).returncode == 0
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == dtdask.__version__


def test_the_images_pins_satisfy_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for file, needs in (("", project["project"]["dependencies"]), ("build-", project["build-system"]["requires"])):
        text = (ROOT / "docker" / f"{file}requirements.txt").read_text()
        pins = dict(re.findall(r"^([\w-]+)==(\S+).*\\\n +--hash=sha256:", text, re.MULTILINE))
        assert len(pins) == len(re.findall(r"^\S", text, re.MULTILINE)), "a line is not a pin with a hash"
        for need in map(Requirement, needs):
            assert pins[canonicalize_name(need.name)] in need.specifier


def test_pods_are_confined(defaults):
    assert pods(defaults).keys() == {"scheduler", "worker", "job"}
    for pod in pods(defaults).values():
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert all(container["securityContext"]["readOnlyRootFilesystem"] for container in containers(pod))
    (service,) = of_kind(defaults, "Service").values()
    assert (service["spec"]["type"], [port["port"] for port in service["spec"]["ports"]]) == ("ClusterIP", [8786])


def may_connect(manifests, labels, component, port):
    """Whether the NetworkPolicies let a pod of the same namespace reach a component."""
    target = pods(manifests)[component]["metadata"]["labels"]
    policies = [policy["spec"] for policy in of_kind(manifests, "NetworkPolicy").values()]
    policies = [policy for policy in policies if policy["podSelector"]["matchLabels"].items() <= target.items()]
    return not policies or any(
        port in [allowed["port"] for allowed in rule.get("ports", [{"port": port}])]
        and any(peer["podSelector"]["matchLabels"].items() <= labels.items() for peer in rule["from"])
        for policy in policies
        for rule in policy.get("ingress", [])
    )


def test_only_members_and_named_clients_get_in(defaults):
    def reach(manifests, labels):
        doors = [(component, port) for component in pods(manifests) for port in (8786, 8787)]
        return {door for door in doors if may_connect(manifests, labels, *door)}

    for pod in pods(defaults).values():
        member = pod["metadata"]["labels"]
        assert reach(defaults, member) == {("scheduler", 8786), ("worker", 8786), ("worker", 8787)}
        assert not reach(defaults, member | {"app.kubernetes.io/instance": "another"})
    assert not reach(defaults, {"app": "notebook"})
    assert reach(render(EVERYTHING), {"app": "notebook"}) == {("scheduler", 8786)}
    assert not of_kind(render({"networkPolicy": {"enabled": False}}), "NetworkPolicy")


def test_only_pods_that_read_data_are_given_access():
    manifests = render(EVERYTHING | {"serviceAccount": {"existing": "reader"}})
    assert not of_kind(manifests, "Secret")
    assert not of_kind(manifests, "ServiceAccount")
    for component, pod in pods(manifests).items():
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        has = [
            spec.get("serviceAccountName") == "reader",
            container.get("envFrom") == [{"secretRef": {"name": "keys"}}],
            EVERYTHING["volumes"][0] in spec["volumes"],
            EVERYTHING["volumeMounts"][0] in container["volumeMounts"],
        ]
        assert has == [component != "scheduler"] * 4
        assert [volume["secret"]["secretName"] for volume in spec["volumes"] if "secret" in volume] == ["mine"]
        assert spec["nodeSelector"] == {"pool": "video"}


@pytest.mark.parametrize(("cores", "memory"), [(1, "1Gi"), (3, "7000Mi"), (64, "2048Gi")])
def test_dasks_limits_agree_with_the_pods(cores, memory):
    (worker,) = containers(pods(render({"worker": {"cores": cores, "memory": memory}}))["worker"])
    flags = dict(word.split("=") for word in worker["args"] if "=" in word)
    assert worker["resources"] == {kind: {"cpu": cores, "memory": memory} for kind in ("requests", "limits")}
    assert (flags["--nworkers"], flags["--nthreads"]) == (str(cores), "1")
    assert 0.75 <= cores * parse_bytes(flags["--memory-limit"]) / parse_bytes(memory) < 1


def test_a_gpu_has_one_process_with_a_thread_for_each_core():
    found = pods(render({"job": {"file": JOB}, "worker": {"gpu": True, "cores": 8, "memory": "16Gi"}}))
    (worker,) = containers(found.pop("worker"))
    wanted = {"cpu": 8, "memory": "16Gi", "nvidia.com/gpu": 1}
    assert worker["resources"] == {"requests": wanted, "limits": wanted}
    assert {"--nworkers=1", "--nthreads=8", "--memory-limit=16128MiB"} <= set(worker["args"])
    assert "nvidia" not in json.dumps(found)


def test_a_schedule_runs_the_same_job_and_never_twice_at_once():
    job = {"file": (ROOT / "jobs/production.toml").read_text()}
    once, nightly = render({"job": job}), render({"job": job | NIGHTLY})
    assert not of_kind(once, "CronJob")
    assert not of_kind(nightly, "Job")
    (single,), repeated = of_kind(once, "Job").values(), of_kind(nightly, "CronJob")["x-job"]["spec"]
    assert repeated.pop("jobTemplate")["spec"] == single["spec"]
    assert repeated == NIGHTLY | {"concurrencyPolicy": "Forbid"}
    daily = render({"job": {"file": JOB, "schedule": "@daily"}})
    assert "timeZone" not in of_kind(daily, "CronJob")["x-job"]["spec"]


def test_long_releases_have_cronjobs_of_short_and_distinct_names():
    releases = ["x" * 48, "x" * 49, "x" * 53, "x" * 52 + "y"]
    names = {name for each in releases for name in of_kind(render({"job": {"file": JOB} | NIGHTLY}, each), "CronJob")}
    assert len(names) == len(releases)
    assert max(map(len, names)) <= 52


def variables(manifests, name):
    """A variable's entry in each container that has it."""
    everyone = [container for pod in pods(manifests).values() for container in containers(pod)]
    return {each["name"]: item for each in everyone for item in each["env"] if item["name"] == name}


def test_only_the_job_is_given_the_notify_url(defaults):
    source = {"secretKeyRef": {"name": "hook", "key": "address"}}
    assert variables(render(EVERYTHING), "DTDASK_NOTIFY") == {"job": {"name": "DTDASK_NOTIFY", "valueFrom": source}}
    assert not variables(defaults, "DTDASK_NOTIFY")


def test_other_uses_of_the_word_notify_are_accepted():
    render({"job": {"file": JOB + '# notify = "no"\nmask = "/notify/a.png"\n', "flags": ["--out", "s3://b/notify"]}})


def test_the_network_is_cached_where_a_pod_may_write(defaults):
    for name in ("worker", "job"):
        assert variables(defaults, "HF_HOME")[name]["value"].startswith("/tmp/")
    assert variables(render({"env": {"HF_HOME": "/shared"}}), "HF_HOME")["worker"]["value"] == "/shared"


def test_the_manuals_offline_folder_reaches_the_workers_and_the_job():
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    values = yaml.safe_load(example)
    found = pods(render(values | {"job": values["job"] | {"file": JOB}}))
    arguments = found["job"]["spec"]["containers"][0]["args"]
    (folder,) = (word.removeprefix("--network=") for word in arguments if word.startswith("--network="))
    for component in ("worker", "job"):
        assert folder in [mount["mountPath"] for mount in found[component]["spec"]["containers"][0]["volumeMounts"]]


def test_without_a_job_file_it_is_only_a_cluster():
    assert pods(render({})).keys() == {"scheduler", "worker"}


def test_text_stays_text():
    text = "  é \"a\": 'b' #\t\\n $(POD_IP) $$ `id` {{ .Release.Name }} <no value>\r\n---\nkind: Pod = \n\n"
    manifests = render({"job": {"file": text, "flags": [text, "1e3"]}, "env": {"NOTE": text}})
    (job,) = pods(manifests)["job"]["spec"]["containers"]
    (note,) = (item["value"] for item in job["env"] if item["name"] == "NOTE")
    assert of_kind(manifests, "ConfigMap")["x-settings"]["data"]["job.toml"] == text
    assert [expanded(word, {"POD_IP": "address"}) for word in (*job["args"][1:3], note)] == [text, "1e3", text]


def key_paths(values, above=()):
    for key, value in values.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from key_paths(value, (*above, key))


def test_every_value_is_refused_when_misspelt():
    paths = list(key_paths(yaml.safe_load((CHART / "values.yaml").read_text())))
    assert len(paths) > 40
    for *parents, key in paths:
        values = {key + "z": "1"}
        for parent in reversed(parents):
            values = {parent: values}
        done = template(values)
        assert done.returncode, values
        assert key + "z" in done.stderr


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"worker": {"memory": "4GB"}}, "memory"),
        ({"worker": {"cores": 0.5}}, "cores"),
        ({"worker": {"cores": 8}}, "needs at least 6400Mi"),
        ({"podSecurityContext": {"runAsUser": 0}}, "runAsUser"),
        ({"networkPolicy": {"clients": [{"podSelector": {"matchLabel": {"a": "b"}}}]}}, "matchLabel"),
        ({"job": {"file": "job.toml"}}, "--set-file"),
        ({"job": {"flags": ["--json"]}}, "needs a job file"),
        ({"serviceAccount": {"existing": "mine", "annotations": {"a": "b"}}}, "only one"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "hunter2"}}, "s3.existingSecret"),
        ({"s3": {"endpoint": "http://me:hunter2@minio"}}, "s3.existingSecret"),
        ({"worker": {"gpu": 2}}, "gpu"),
        ({"job": NIGHTLY}, "job.schedule needs a job file"),
        ({"job": {"file": JOB, "timeZone": "UTC"}}, "job.schedule, which is not set"),
        ({"job": {"file": JOB, "schedule": "nightly"}}, "five cron fields"),
        ({"job": {"file": JOB, "schedule": "TZ=UTC 0 2 * * *"}}, "job.timeZone"),
        ({"job": {"notify": {"existingSecret": "hook"}}}, "job.notify needs a job file"),
        ({"job": {"file": JOB, "notify": HOOK}}, "notify"),
        ({"job": {"file": JOB, "notify": {"existingSecret": HOOK}}}, "the name of a Secret"),
        ({"env": {"DTDASK_NOTIFY": HOOK}}, "job.notify.existingSecret"),
        ({"job": {"file": JOB, "flags": ["--notify", HOOK]}}, "job.notify.existingSecret"),
        ({"job": {"file": JOB, "flags": [f"--notify={HOOK}"]}}, "job.notify.existingSecret"),
        ({"job": {"file": f'{JOB}notify = "{HOOK}"'}}, "job.notify.existingSecret"),
        ({"job": {"file": f'\ufeffnotify = "{HOOK}"'}}, "job.notify.existingSecret"),
        ({"job": {"file": f'[[steps]]\r  "Notify"="{HOOK}"'}}, "job.notify.existingSecret"),
        ({"job": {"file": f'steps = [{{command = "label", notify = "{HOOK}"}}]'}}, "job.notify.existingSecret"),
    ],
)
def test_bad_values_are_refused_with_their_cause(values, cause):
    done = template(values)
    assert done.returncode
    assert cause in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
