# Any Debian-like base with Python 3.11 as `python` will do. Give a digest to pin it.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY docker/requirements.txt docker/build-requirements.txt ./
RUN python -m venv /venv \
    && /venv/bin/pip install --require-hashes --only-binary :all: --requirement requirements.txt \
    && python -m venv /builder \
    && /builder/bin/pip install --require-hashes --only-binary :all: --requirement build-requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY dtdask dtdask
# With no index, the build fails if the pins no longer satisfy pyproject.toml.
RUN /builder/bin/hatchling build --target wheel && /venv/bin/pip install --no-index dist/*.whl
# DEEP=cpu adds the deep extra, which the model builtin needs. For a GPU, name a CUDA build of torch, as in DEEP=cu128.
# These packages are not pinned, and may not change those that are.
ARG DEEP=
RUN if [ -n "$DEEP" ]; then \
        /builder/bin/pip install --only-binary :all: "uv>=0.8" \
        && /builder/bin/uv pip install --no-cache --compile-bytecode --python /venv/bin/python --only-binary :all: \
            --torch-backend "$DEEP" --constraint requirements.txt "$(echo dist/*.whl)[deep]"; \
    fi

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp dtdask
COPY --from=build /venv /venv
# Only /tmp need be writable. Kernels are compiled there on first use, since a cache made now would suit one CPU.
ENV PATH=/venv/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/.cache/numba MPLCONFIGDIR=/tmp/.cache/matplotlib PYTHONUNBUFFERED=1
ENV HF_HOME=/tmp/.cache/huggingface
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /tmp
# No entry point, since the dask operator gives its whole command as arguments.
CMD ["dtdask", "--help"]
