"""The manual's examples and the notebooks run, and the package works outside the checkout."""

import ast
import json
import re
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

import dtdask as dt
from dtdask.corpus.synthetic import write_corpus
from tests.support.media import texture, write_video
from tests.support.servers import s3_client

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {page: re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE) for page in PAGES}
RUN = [page for page in PAGES if any(language in ("sh", "python") for language, _ in BLOCKS[page])]
LAYERS = [
    "cli",
    "app",
    "workflows",
    "report",
    "labelling",
    "segmenting",
    "methods",
    "engine",
    "storage",
    "learning",
    "descriptors",
    "corpus",
    "video",
    "kernels",
    "core",
]


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.name)
def test_the_examples(page, clips, block_model, tmp_path, cli, monkeypatch, scheduler, bucket, s3):
    """Every `sh` and `python` block runs. One that cannot run here is marked `console` or `text`."""
    monkeypatch.chdir(tmp_path)
    write_video("camera.mp4", texture(48, 64, 96, colour=True))
    write_video("recordings/gate/2026-10-24_08-00-00.mp4", texture(120, 32, 48))
    Image.fromarray(texture(colour=True)[0]).save("frame.png")
    shutil.make_archive("clips", "zip", clips)
    dt.open_corpus("clips").to_pandas().to_csv("regions.csv", index=False)
    for folder in ("clips", "recordings"):
        if any(f"s3://my-bucket/{folder}" in code for _, code in BLOCKS[page]):
            s3_client(s3).put(str(tmp_path / folder), f"{bucket}/{folder}", recursive=True)
    names = {"__name__": __name__}
    for language, code in BLOCKS[page]:
        code = code.replace("s3://my-bucket", bucket).replace("tcp://scheduler:8786", scheduler)
        code = re.sub(r"\bbuiltin\b", str(block_model), code)  # it stands in, so that no network is needed
        if language == "python":
            with monkeypatch.context() as plain:
                plain.delenv("DASK_SCHEDULER_ADDRESS")
                exec(code, names)
        elif language == "toml":
            Path("job.toml").write_text(code)
        elif language == "csv":
            Path("example.csv").write_text(code)
            assert cli("info", "example.csv").status == 0
        elif language == "sh":
            lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
            for program, *arguments in filter(None, lines):
                assert program == "dtdask", f"{program} is not run here, so its block must be marked `console`"
                outcome = cli(*arguments)
                assert outcome.status == 0, (arguments, outcome.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


@pytest.fixture(scope="module")
def beside_the_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    write_corpus(folder / "demo/synthetic")
    (folder / "notebooks").mkdir()
    return folder / "notebooks"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks(path, beside_the_demo):
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": beside_the_demo}}).execute()
    assert any("image/png" in shown.get("data", {}) for cell in notebook.cells for shown in cell.get("outputs", ()))


def test_imports_point_down():
    rank = {name: place for place, names in enumerate(LAYERS) for name in names.split()}
    for path in ROOT.glob("dtdask/*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("dtdask."):
                assert rank.get(node.module.split(".")[1], len(LAYERS)) >= rank[path.parent.name], (path, node.module)


def test_predicting_one_clip_imports_no_library_that_it_does_not_use(synthetic, block_model):
    script = "import sys, dtdask.cli.main as main; main.execute(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "predict", block_model, min(synthetic.glob("*/*.mp4"))]
    *table, modules = subprocess.check_output(command, text=True).splitlines()
    assert len(table) == 2
    assert not {"sklearn", "distributed", "xarray", "dask.array", "zarr", "scipy.stats"} & set(modules.split())


def test_help_imports_nothing_heavy():
    script = (
        "import sys, dtdask.cli.main as main; main.execute(['evaluate', '--help']); sys.exit('numpy' in sys.modules)"
    )
    assert (
        "--protocol"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_the_demo_runs_when_installed_outside_the_checkout(tmp_path, require, capfd):
    def run(*command):
        return subprocess.run(
            list(map(str, command)), check=True, cwd=tmp_path, stdout=subprocess.PIPE, text=True
        ).stdout

    require((ROOT / ".git").exists(), "a git checkout")
    env, pip = tmp_path / "installation", (sys.executable, "-m", "pip", "--quiet")
    run(sys.executable, "-m", "venv", "--without-pip", env)
    packages = next(env.glob("lib/*/site-packages"))
    # The dependencies are borrowed from this environment. Its editable link to the checkout is not.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    run(*pip, "wheel", "--no-deps", ROOT)
    installed = []
    for package in (f"git+{ROOT.as_uri()}", *tmp_path.glob("*.whl")):
        run(*pip, "--python", env / "bin/python", "install", "--no-deps", "--no-compile", "--force-reinstall", package)
        installed.append({path.relative_to(packages).as_posix() for path in packages.glob("dtdask/**/*.*")})
    # One demo speaks for both, since each has all that git tracks.
    assert installed[0] == set(run("git", "-C", ROOT, "ls-tree", "-r", "--name-only", "HEAD", "dtdask").split())
    assert installed[1] >= {name for name in installed[0] if (ROOT / name).exists()}
    assert run(env / "bin/python", "-c", "import dtdask; print(dtdask.__file__)").startswith(str(env))
    results = json.loads(run(env / "bin/dtdask", "demo", "--json"))
    assert re.findall(r"^Step (\d) of 5", capfd.readouterr().err, re.MULTILINE) == list("12345")
    rates = {result["method"]: result["accuracy"] for result in results["results"]}
    floors = {"lbp": 0.4, "pi-lbp": 0.4, "impulse-invariant": 0.7, "fused": 0.85}  # chance is 0.2
    assert all(rates[method] > floor for method, floor in floors.items()), rates
    assert results["landscape_events"] == ["fire", "foliage", "smoke", "water"]
    assert results["mosaic_accuracy"] > 0.8
    assert (tmp_path / "demo/evaluation/report.html").exists()
