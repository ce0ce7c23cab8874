"""The folder that `discover` writes. Its manifest is there to be edited, and is never replaced once it has been."""

import hashlib
import io
import json

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import count
from dtdask.core.shared_files import content_of, update_file
from dtdask.core.spreadsheets import write_table
from dtdask.methods.cluster_manifest import paths_from, training_command, training_manifest
from dtdask.methods.discovery import Discovery
from dtdask.report.discovery_page import discovery_page
from dtdask.report.rendering import as_json
from dtdask.storage.results import check_folder, claim, publishing

MANIFEST = "clusters.csv"

_DIGESTS = ".dtdask-manifests.json"  # of the manifests that were written here
_NAMES = (MANIFEST, "members.csv", "report.html", "results.json")
_BATCH_ROWS = 1 << 16


def check_discovery_folder(url: str, options: files.Options) -> None:
    """Before the work, so that a clash does not waste it."""
    check_folder(url, _NAMES, "discover", options)
    _refuse_if_edited(url, content_of(urls.join(url, MANIFEST), options), options)


def write_discovery(found: Discovery, out: urls.Location, options: files.Options) -> None:
    url = urls.absolute(out)
    paths = paths_from(url, found.corpus.clips)
    table, manifest = training_manifest(found, paths), io.BytesIO()
    write_table(table, manifest)
    if len(table) < len(found.samples):
        found.notes.add(
            f"{MANIFEST} lists {len(table):,} of the {count(len(found.samples), found.unit)}, drawn evenly from the "
            "clusters. members.csv lists them all."
        )
    with publishing(url, _NAMES, "discover", options) as folder:
        with (folder / "members.csv").open("wb") as file:
            for first in range(0, len(found.samples), _BATCH_ROWS):
                batch = slice(first, first + _BATCH_ROWS)
                write_table(found.rows(batch).assign(path=paths[found.samples["clip"][batch]]), file, first == 0)
        (folder / "report.html").write_bytes(discovery_page(found, command_for(found, out)))
        (folder / "results.json").write_bytes(as_json(found.to_dict()))
        _replace_manifest(url, manifest.getvalue(), options)


def command_for(found: Discovery, out: urls.Location) -> str:
    """The command that trains on the manifest in `out`."""
    return training_command(found, f"{urls.redact(out).rstrip('/')}/{MANIFEST}")


def _replace_manifest(url: str, content: bytes, options: files.Options) -> None:
    """The old manifest is checked as it is replaced, since it may have been edited during the run."""

    def replaced(old: bytes) -> bytes:
        _refuse_if_edited(url, old, options)
        # Both digests are kept, so that a run that is stopped between the two writes leaves a manifest that is known.
        files.write_bytes(urls.join(url, _DIGESTS), json.dumps([_digest(old), _digest(content)]).encode(), options)
        return content

    claim(url, _NAMES, "discover", options)
    update_file(urls.join(url, MANIFEST), replaced, options)


def _refuse_if_edited(url: str, manifest: bytes, options: files.Options) -> None:
    if manifest and _digest(manifest) not in files.read_json(urls.join(url, _DIGESTS), list, options):
        raise InputError(
            f"{urls.redact(urls.join(url, MANIFEST))}: it has been edited, so it was left alone; "
            "move it, or choose another folder"
        )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
