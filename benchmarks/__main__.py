"""`python -m benchmarks [SECTION...]` prints the tables of docs/benchmarks.md, and more."""

import importlib
import logging
import os
import sys

SECTIONS = (
    "speed",
    "kernels",
    "commands",
    "matrix",
    "scale",
    "growth",
    "accuracy",
    "clusters",
    "cameras",
    "archive",
    "reviewing",
    "regions",
)

if __name__ == "__main__":
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", AWS_EC2_METADATA_DISABLED="true")
    from benchmarks.measure import DATA
    from dtdask.core.cluster import prepare_workers
    from tests.support.servers import KEYS

    if not DATA.is_dir():
        sys.exit(f"The benchmarks need the footage in {DATA}; see docs/benchmarks.md.")
    os.environ.update(KEYS, AWS_ENDPOINT_URL="http://127.0.0.1:1")  # so that no slip can reach a real bucket
    logging.getLogger("dtdask").disabled = True
    prepare_workers("dtdask.cli.preload")
    for argument in sys.argv[1:] or SECTIONS:
        section, _, only = argument.partition(".")
        print(f"\n## {argument}\n")
        for part in importlib.import_module(f"benchmarks.{section}").PARTS:
            if only in ("", part.__name__):
                part()
