"""Running the files and packages in which users define methods. A model or a store never names one."""

import importlib.util
import os
import sys
from importlib import metadata
from pathlib import Path

from dtdask.core import urls
from dtdask.core.errors import InputError
from dtdask.core.user_code import ENTRY_POINTS, explained


def load_plugin(file: str) -> None:
    """Import a local Python file, which may import others that are beside it."""
    if urls.is_url(file):
        raise InputError(f"{urls.redact(file)}: a plugin is code, so it must be a file on this machine")
    path = Path(file).expanduser().resolve()
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"{file}: {'a plugin must be a .py file' if path.exists() else 'no such file'}")
    known = sys.modules.get(path.stem) or (path.stem.isidentifier() and importlib.util.find_spec(path.stem))
    origin = getattr(known, "__file__", None) or getattr(known, "origin", None)
    is_taken = known and not (origin and Path(origin).resolve() == path)
    name = f"{path.stem}_plugin".replace(".", "_") if is_taken or "." in path.stem else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        # Python's cached bytecode can miss an edit that is made within a second of the last.
        exec(compile(path.read_bytes(), os.fspath(path), "exec"), vars(module))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except Exception as error:
        raise InputError(f"{file}: running it raised {explained(error)}") from None
    finally:
        sys.path.remove(str(path.parent))


def installed_methods() -> list[str]:
    return sorted(metadata.entry_points(group=ENTRY_POINTS).names)


def load_installed(name: str) -> object:
    """What an installed package offers under this name, if any does."""
    for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
        try:
            return entry.load()
        except Exception as error:
            raise InputError(f"the installed method {name} ({entry.value}) raised {explained(error)}") from None
    return None
