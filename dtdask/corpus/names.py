"""Patterns such as `{camera}/%Y-%m-%d_%H-%M-%S`, which read a camera and a time from the end of a path."""

import posixpath
import re
from datetime import UTC, date, datetime
from typing import NamedTuple

from dtdask.core.errors import InputError

_FIELDS = {
    "Y": r"(?:19|20)\d\d", **dict.fromkeys("ymdHMS", r"\d\d"), "f": r"\d{1,6}", "s": r"\d{9,10}",
    "z": r"Z|[+-]\d\d:?\d\d", "camera": r"[^/]+",
}  # fmt: skip
_TOKEN = re.compile(r"%.?|\{[^{}]*\}|.", re.DOTALL)


class Named(NamedTuple):
    camera: str  # blank if the pattern has none
    moment: datetime  # with an offset only if the name has one
    lead: str  # the part of the path that comes before the match


class NamePattern:
    def __init__(self, text: str) -> None:
        self.text = text
        plain = text.strip().replace("\\", "/").replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
        self._tokens = _TOKEN.findall(re.sub(r"(?<=[^%]{2})\.[A-Za-z]\w{1,3}$|(?<=%\w)\.[A-Za-z]\w{1,3}$", "", plain))
        self._whole = re.compile(self._regex(self._tokens) + "$")
        fields = set(self._whole.groupindex)
        if "s" not in fields and not (fields >= {"m", "d", "H"} and fields & {"Y", "y"}):
            raise InputError(f"names must give the date and the time, with %Y, %m, %d and %H, or with %s; not {text!r}")
        self._day = None if "s" in fields else self._up_to_the_day()
        self.has_offset = bool(fields & {"s", "z"})

    def _regex(self, tokens: list[str]) -> str:
        pieces, seen = [], set()
        for token in tokens:
            field = token[1:].removesuffix("}")
            if token == "*":
                pieces.append("[^/]*?")
            elif (len(token) == 1 and token != "%") or token == "%%":
                pieces.append(re.escape(token[0]))
            elif field not in _FIELDS or (field == "camera") != token.startswith("{"):
                raise InputError(
                    f"names has {token}, which dtdask does not know. It knows {{camera}}, %Y, %y, %m, %d, %H, %M, %S, "
                    "%f, %s and %z; write * for any other text"
                )
            else:
                pieces.append(f"(?P={field})" if field in seen else f"(?P<{field}>{_FIELDS[field]})")
                seen.add(field)
        # Only a match that starts inside a run of digits needs ruling out; a camera starts with its folder or file.
        return ("(?<![^/])" if tokens[:1] == ["{camera}"] else r"(?<!\d)") + "".join(pieces)

    def _up_to_the_day(self) -> re.Pattern[str]:
        """The pattern as far as the end of the folder or file whose name completes the date."""
        year = min(self._tokens.index(token) for token in ("%Y", "%y") if token in self._tokens)
        last = max(year, self._tokens.index("%m"), self._tokens.index("%d"))
        end = [*self._tokens, "/"].index("/", last)
        return re.compile(self._regex(self._tokens[:end]) + (r"\.\w+$" if end == len(self._tokens) else "$"))

    def read(self, path: str) -> Named | None:
        """None if the path does not match, or names a time that no calendar has."""
        if not (match := self._whole.search(posixpath.splitext(path)[0])):
            return None
        fields = match.groupdict()
        microseconds = int(fields.get("f", "").ljust(6, "0"))
        try:
            if "s" in fields:
                moment = datetime.fromtimestamp(int(fields["s"]), UTC).replace(microsecond=microseconds)
            else:
                hour, minute, second = (int(fields.get(name, 0)) for name in "HMS")
                zone = datetime.strptime(fields["z"], "%z").tzinfo if "z" in fields else None
                moment = datetime(*_date_fields(match), hour, minute, second, microseconds, zone)
        except ValueError:
            return None
        return Named(fields.get("camera", ""), moment, path[: match.start()])

    def day_match(self, path: str) -> tuple[date, re.Match[str]] | None:
        """The day of a file, or of all that is in a folder, if its path settles that."""
        if self._day is None or not (match := self._day.search(path)):
            return None
        try:
            return date(*_date_fields(match)), match
        except ValueError:
            return None


def _date_fields(match: re.Match[str]) -> tuple[int, int, int]:
    return int(match["Y"]) if "Y" in match.re.groupindex else 2000 + int(match["y"]), int(match["m"]), int(match["d"])
