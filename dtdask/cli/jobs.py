"""Job files. Each step becomes the flags that it stands for, and passes through the same checks."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from cyclopts import App

from dtdask.core import files, urls
from dtdask.core.errors import InputError, closest, suggestion

_PATHS = ("corpus", "out", "model", "store", "query", "video", "mask", "network", "folder", "truth", "from", "plugin")


def command_lines(app: App, job: str, flags: Sequence[str]) -> list[list[str]]:
    """The arguments of each step. `flags` replace keys of the file; a first one that is no flag is the corpus."""
    url, name = urls.absolute(job), urls.redact(job)
    try:
        shared = _normalised(tomllib.loads(re.sub("\r\n?", "\n", files.read_text(url, limit=1 << 24))), name)
    except ValueError as error:
        raise InputError(f"{name}: this is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: its brackets are nested too deeply") from None
    if "\\u0000" in json.dumps(shared, default=str).replace("\\\\", ""):
        raise InputError(f"{name}: it holds a NUL character, which no path or option can have")
    steps = shared.pop("steps", None)
    is_one = steps is None
    if not is_one and not (isinstance(steps, list) and steps and all(isinstance(step, dict) for step in steps)):
        raise InputError(f"{name}: each step must be a [[steps]] table")
    overrides = _by_option(["--corpus", *flags] if flags and not flags[0].startswith("-") else flags)
    steps = [{"command": shared.pop("command", None)}] if is_one else [_normalised(step, name) for step in steps]

    lines: list[list[str]] = []
    known: dict[str, Any] = {}
    for step in steps:
        command = str(step.pop("command", None) or "").strip().lower()
        accepted = _options_of(app, command, name, [*step, *shared])
        known |= accepted
        _check_keys(step, accepted, f"{name}: {command} has no key")
        flagged = {key: tokens for key, tokens in overrides.items() if key in accepted and key not in step}
        if flagged.keys() & {"workers", "scheduler"}:  # either replaces the other
            accepted = {key: value for key, value in accepted.items() if key not in ("workers", "scheduler")}
        keys = {key: value for key, value in (shared | step).items() if key in accepted and key not in flagged}
        own = [token for key, value in keys.items() for token in _tokens(key, value, accepted[key], url, name)]
        lines.append([command, *own, *(token for tokens in flagged.values() for token in tokens)])
    _check_keys(shared, known, f"{name}: {lines[0][0] + ' has no key' if is_one else 'no step has the key'}")
    _check_keys(overrides, known, f"{name}: this job has no option")
    return lines


def _normalised(table: dict[str, Any], name: str) -> dict[str, Any]:
    keys = {key.lower().replace("_", "-"): value for key, value in table.items()}
    if len(keys) < len(table):
        raise InputError(f"{name}: a key appears twice, spelt in two ways")
    return keys


def _options_of(app: App, command: str, name: str, keys: list[str]) -> dict[str, Any]:
    commands = [word for word in app if not word.startswith("-") and word != "run"]
    if not command:
        slip = closest("command", keys)
        hint = f"; is {slip!r} a misspelling of it?" if slip else ""
        raise InputError(f"{name}: the key command is missing{hint}")
    _check_keys([command], commands, f"{name}: there is no command")
    arguments = app[command].assemble_argument_collection()
    return {
        flag[2:]: a for a in arguments for flag in a.parameter.name or () if flag.startswith("--") and not a.children
    }


def _check_keys(given: Iterable[str], known: Collection[str], complaint: str) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"{complaint} {key!r}; {suggestion(key, known)}")


def _by_option(flags: Sequence[str]) -> dict[str, list[str]]:
    options: dict[str, list[str]] = {}
    key = ""
    for token in flags:
        if token.startswith("--") or not key:
            key = token.lstrip("-").partition("=")[0].replace("_", "-").removeprefix("no-")
        options.setdefault(key, []).append(token)
    return options


def _tokens(key: str, value: Any, argument: Any, url: str, name: str) -> Iterator[str]:
    if isinstance(value, dict) and key == "sweep":  # a comma would cut one value, such as several scales, into more
        lists = {option: values for option, values in value.items() if isinstance(values, list)}
        value = value | {option: [_text(one).replace(",", "+") for one in values] for option, values in lists.items()}
    if isinstance(value, dict) and key in ("sweep", "storage-option"):
        value = [f"{option}={_text(values)}" for option, values in value.items()]
    if isinstance(value, dict) and key == "mask":
        value = [f"{camera}={_text(own)}" for camera, own in value.items()]
    if isinstance(value, dict):
        raise InputError(f"{name}: {key} must be a value, not a table")
    is_repeated = "list" in str(argument.hint)
    for item in value if isinstance(value, list) and is_repeated else [value]:
        yield f"--{key}={_resolved(key, item, url) if key in _PATHS and isinstance(item, str) else _text(item)}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _resolved(key: str, path: str, job: str) -> str:
    """Paths are relative to the job file, as a manifest's are to the manifest."""
    if key in ("model", "from") and path.strip() == "builtin":
        return path.strip()
    if key == "mask":
        from dtdask.labelling.masks import CAMERA_AND_MASK  # only a job with a mask waits for this import

        if named := CAMERA_AND_MASK.fullmatch(path):
            return f"{named['camera']}={_resolved(key, named['mask'], job)}"
    path = path.strip() if urls.is_url(path.strip()) else path.strip().replace("\\", "/")
    resolved = urls.absolute(path) if path.startswith("~") else urls.join(urls.parent(job), path)
    may_be_no_path = key in ("mask", "network")
    return path if may_be_no_path and not urls.suffix(path) and not files.exists(resolved) else resolved
