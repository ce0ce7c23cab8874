"""dtdask's own tables as manifests. They give paths as those were typed, and not relative to the table."""

import pandas as pd

from dtdask.core import files, urls

LABEL_STATE = ".dtdask-labels"
BASES = "bases.json"


def parts_beside(table: str) -> str:
    return table.rpartition(".")[0] + ".parts"


def path_bases(clips: pd.DataFrame) -> list[str]:
    """The folders from which the relative paths of these clips start."""
    roots = clips.drop_duplicates("root")
    roots = roots.loc[[not urls.is_url(path) and not path.startswith("/") for path in roots["path"]], :]
    pairs = zip(roots["path"], roots["url"], roots["root"], strict=True)
    return [urls.redact(root if urls.join(root, path) == url else urls.absolute(".")) for path, url, root in pairs]


def bases_of(table: str, columns: pd.Index, options: files.Options) -> list[str]:
    """Where a manifest's paths may start, the likeliest first."""
    folder = urls.parent(table)
    if not {"confidence", "start_time", "stop_time"} <= set(columns):
        return [folder]
    state = urls.join(folder, LABEL_STATE) if "thumbnail" in columns else parts_beside(table)
    recorded = [base for base in files.read_json(urls.join(state, BASES), list, options) if isinstance(base, str)]
    return list(dict.fromkeys([*reversed(recorded), folder, urls.absolute(".")]))
