import shutil
import tomllib
from datetime import datetime, timedelta
from importlib import resources
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import dtdask as dt
from tests.support.cameras import fire_model, record, scene
from tests.support.media import texture, write_video
from tests.support.servers import s3_client

JOBS = Path(__file__).parents[2] / "jobs"
JOB = (
    'command = "evaluate"\ncorpus = "clips"\nmethod = ["lbp", "ulbp"]\nradius = 1\ntest_frames = [2, 9]\njson = true\n'
)


@pytest.fixture
def job(clips):
    def write(text):
        (clips.parent / "job.toml").write_bytes(text.encode())
        return clips.parent / "job.toml"

    return write


@pytest.mark.parametrize(
    "text",
    [
        JOB,
        JOB.replace("\n", "\r").replace("evaluate", "Evaluate"),
        "\ufeff" + JOB.replace("\n", "\r\n"),
        JOB.replace("test_frames = [2, 9]", 'Test-Frames = "2, 9"').replace("= 1", '= "1.0"'),
        JOB.replace('"clips"', "'.\\clips\\'") + "seed = 0.0\ngray = false",
    ],
)
def test_a_job_gives_what_its_flags_give(job, clips, cli, text):
    flags = ["--method", "lbp", "--method", "ulbp", "--radius", 1, "--test-frames", "2,9", "--json"]
    assert cli("run", job(text)).json == cli("evaluate", clips, *flags).json


def test_flags_replace_the_files_keys_and_results_record_them(job, synthetic, cli):
    report = cli("run", job(JOB), synthetic, "--method", "pi-lbp", "--radius=2", "--seed", 7).json
    assert [(r["method"], r["settings"]["descriptor"]["settings"]["radius"]) for r in report["results"]] == [
        ("pi-lbp", 2)
    ] * 2
    settings = report["settings"]
    assert (settings["corpus"], settings["seed"], settings["versions"]["dtdask"]) == (str(synthetic), 7, dt.__version__)
    assert "protocol groups:5" in cli("run", job(JOB), "--no-json").out
    assert cli("run", job(JOB), "--raduis", 2).refused("did you mean radius?")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JOB.replace("radius", "raduis"), "did you mean radius?"),
        (JOB.replace("evaluate", "evalute"), "did you mean evaluate?"),
        (JOB.replace("command", "comand"), "command is missing"),
        (JOB.replace("= 1", '= "wide"'), "wide"),
        (JOB.replace("= 1", "= true"), "radius"),
        (JOB.replace('corpus = "clips"', ""), "corpus"),
        (JOB.replace('"clips"', "clips"), "line 2"),
        (JOB + "test-frames = 1", "twice"),
        (JOB + "[patches]\nrows = 2", "not a table"),
        (
            '[[steps]]\ncommand = "info"\ncorpus = "clips"\n[[steps]]\ncommand = "train"\nuot = "m"',
            "did you mean out?",
        ),
    ],
)
def test_a_bad_job_is_refused_before_any_step_runs(job, cli, text, cause):
    assert cli("run", job(text)).refused("job.toml", cause)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    for seed in range(8):
        name = ["ripples", "stream"][seed % 2]
        write_video(folder / name / f"{seed}.mp4", texture(70, 18, 18, seed, name))
    return folder


@pytest.mark.parametrize("name", sorted(path.stem for path in JOBS.glob("*-*.toml")))
def test_each_experiment_of_the_papers_gives_its_table_or_plot(small, tmp_path, cli, name):
    shutil.copytree(JOBS, tmp_path / "jobs")
    fewer_trials = ["--protocol", "halves:2"] * ("halves:20" in (JOBS / f"{name}.toml").read_text())
    outcome = cli("run", tmp_path / f"jobs/{name}.toml", small, *fewer_trials)
    assert outcome.status == 0, outcome.err
    assert {"report.html", "responses.png"} & {path.name for path in (tmp_path / "results" / name).iterdir()}


def test_the_production_example(bucket, s3, tmp_path, cli, monkeypatch):
    monkeypatch.delenv("DTDASK_NOTIFY", raising=False)
    text = (JOBS / "production.toml").read_text()
    settings = tomllib.loads(text)
    builtin = dt.load_model(resources.files("dtdask.methods") / f"{settings['model']}.model")
    assert set(settings["classes"]) <= set(builtin.classes)

    now = datetime.now(ZoneInfo(settings["timezone"]))
    yesterday = now.replace(hour=12, minute=0, second=0, microsecond=0) - timedelta(days=1)
    record(tmp_path / "in/yard", scene(24, (4, 20)), yesterday, seconds=12)
    record(tmp_path / "in/gate", scene(12), yesterday, seconds=12)
    record(tmp_path / "in/gate", scene(12, (0, 12)), yesterday - timedelta(days=2), seconds=12)
    s3_client(s3).put(str(tmp_path / "in"), f"{bucket}/recordings", recursive=True)
    fire_model().save(tmp_path / "fire.model")
    (tmp_path / "job.toml").write_text(text.replace("s3://my-bucket", bucket))

    for _ in range(2):  # a second run lists no event twice
        outcome = cli("run", tmp_path / "job.toml", "--model", tmp_path / "fire.model", "--classes", "fire")
        assert outcome.status == 0, outcome.err
        (event,) = dt.events(f"{bucket}/labels").itertuples()
        assert (event.camera, event.label) == ("yard", "fire")
        assert datetime.fromisoformat(event.begin) == yesterday + timedelta(seconds=4)


def test_a_swept_value_may_itself_be_a_list(synthetic, tmp_path, cli):
    job = "command = 'evaluate'\nmethod = 'bsif-top'\nprotocol = 'halves:1'\nsweep = { scales = [[3], [3, 5], 3] }"
    (tmp_path / "job.toml").write_text(job)
    results = cli("run", tmp_path / "job.toml", synthetic, "--json").json["results"]
    assert [result["settings"]["descriptor"]["settings"]["scales"] for result in results] == [[3], [3, 5]]
