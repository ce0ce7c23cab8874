"""Whole jobs, and what users wait for."""

import os
import subprocess
import sys

import dtdask as dt
from benchmarks.measure import DATA, command, faster, fresh, row, seconds, shown, slower

TRAFFIC = DATA / "traffic/clips.csv"


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def evaluation():
    methods = [word for name in ("lbp", "ulbp", "pca-clbp", "pi-lbp", "pd-lbp") for word in ("--method", name)]
    ours = seconds(lambda: command("evaluate", TRAFFIC, *methods, "--radius", 2, "--patches", "3x3"))
    peer = seconds(lambda: python(os.path.join(os.path.dirname(__file__), "plain_script.py"), TRAFFIC), 1, warm=False)
    faster("`dtdask evaluate`, five LBP methods on traffic, against a plain script", ours, peer, 12)


def waiting():
    bare = seconds(lambda: python("-c", "from cyclopts import App"), 10)
    slower("`dtdask --help`, against Python with the argument parser", seconds(lambda: command("--help"), 10), bare, 3)
    model, clip = fresh("traffic.model"), dt.open_corpus(TRAFFIC).clips["url"][0]
    command("train", TRAFFIC, "--out", model)
    warm = seconds(lambda: command("predict", model, clip))
    cold = seconds(
        lambda: command("predict", model, clip, env=os.environ | {"NUMBA_CACHE_DIR": str(fresh("numba"))}), 1, False
    )
    row("compiling for the first `predict`", shown(cold - warm), "", "", "")


PARTS = [evaluation, waiting]
