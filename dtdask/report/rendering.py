"""What all pages share. Each is self-contained, and stays small however many classes or clips there are."""

import base64
import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from dtdask.report.names import short_names
from dtdask.report.timeline import as_time

LISTED, PICTURES = 30, 60
"""The most rows of a list, and the most pictures, that a page shows."""
_LONGEST_PATH = 60


def as_json(data: dict[str, Any]) -> bytes:
    return (json.dumps(data, indent=1) + "\n").encode()


def render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(most=LISTED, **values).encode(errors="backslashreplace")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("dtdask.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": lambda rate: "" if rate is None else f"{100 * rate:.1f}"}
    environment.filters |= {"isolated": isolated, "time": as_time}
    return environment


def isolated(name: object) -> Markup:
    """A user's text, which may break after / and _, and whose direction does not spread to what is beside it."""
    return Markup("<bdi>{}</bdi>").format(Markup("<wbr>").join(re.split(r"(?<=[/_])", str(name))))


def name_cutter(names: Iterable[str], limit: int) -> Callable[[str], Markup]:
    """Shows any of these names cut to fit, and in full under the pointer."""
    short = short_names(names, limit)
    return lambda name: Markup('<span title="{}">{}</span>').format(name, isolated(short[name]))


def path_cutter(paths: Iterable[str]) -> Callable[[str], Markup]:
    return name_cutter(paths, _LONGEST_PATH)


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
