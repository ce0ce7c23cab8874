"""What all pages share. Each is self-contained, and stays small however many classes or clips there are."""

import base64
import json
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2

LISTED, PICTURES = 30, 60
"""The most rows of a list, and the most pictures, that a page shows."""


def as_json(data: dict[str, Any]) -> bytes:
    return (json.dumps(data, indent=1) + "\n").encode()


def render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(most=LISTED, **values).encode(errors="backslashreplace")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("dtdask.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": lambda rate: "" if rate is None else f"{100 * rate:.1f}", "quote": quote}
    return environment


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
