"""What a reviewer said of each event, by its id: `true`, `false`, or the class that it really is."""

import csv
import io
import json
from collections.abc import Mapping

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.shared_files import content_of, update_file
from dtdask.core.spreadsheets import as_text
from dtdask.corpus.own_tables import LABEL_STATE
from dtdask.labelling.tables import EVENTS

TRUE, FALSE = "true", "false"


class Verdicts:
    """Reviewers write these without the folder's lock, so that `label` may run meanwhile."""

    def __init__(self, folder: str, options: files.Options) -> None:
        self._folder, self._options = folder, options
        self._url = urls.join(folder, f"{LABEL_STATE}/verdicts.json")

    def read(self) -> dict[str, str]:
        return self._parsed(content_of(self._url, self._options))

    def give(self, event_id: str, verdict: str) -> None:
        """A blank verdict takes one back."""
        update_file(self._url, lambda old: json.dumps(self._parsed(old) | {event_id: verdict}).encode(), self._options)

    def show_in_table(self) -> None:
        """Fill the column of `events.csv`. If `label` writes the table meanwhile, it fills the column itself."""
        update_file(urls.join(self._folder, EVENTS), lambda table: _with_verdicts(table, self.read()), self._options)

    def _parsed(self, content: bytes) -> dict[str, str]:
        try:
            return {str(event_id): str(verdict) for event_id, verdict in json.loads(content or b"{}").items()}
        except (ValueError, AttributeError):
            raise InputError(f"{urls.redact(self._url)}: it is damaged; restore it, or move it away") from None


def _with_verdicts(table: bytes, verdicts: Mapping[str, str]) -> bytes:
    header, *rows = csv.reader(io.StringIO(table.decode(errors="surrogateescape"), newline=""))
    ids, column = header.index("id"), header.index("verdict")
    for row in rows:
        if len(row) == len(header) and row[ids] in verdicts:
            row[column] = as_text(verdicts[row[ids]])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode(errors="surrogateescape")
