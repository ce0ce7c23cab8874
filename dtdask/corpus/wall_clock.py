"""Dates, times and time zones as users give them. An instant is seconds since 1970."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from dtdask.core.errors import InputError, closest

_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[\sT_]+(\d\d?)(:.*))?", re.IGNORECASE)


@lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo:
    """A zone such as `Europe/Paris`, or a fixed offset such as `+01:00`."""
    if offset := re.fullmatch(r"([+-])([01]\d):?([0-5]\d)", name):
        return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3])))
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        meant = closest(name.title(), available_timezones())
        hint = f"did you mean {meant}?" if meant else "give one such as Europe/Paris, UTC or +01:00"
        raise InputError(f"there is no time zone {name!r}; {hint}") from None


def as_iso(instant: float, zone: str) -> str:
    """Always to the millisecond, so that a column has one format."""
    return datetime.fromtimestamp(round(instant, 3), zone_named(zone)).isoformat(timespec="milliseconds")


def day_of(instant: float, zone: str) -> str:
    return datetime.fromtimestamp(round(instant, 3), zone_named(zone)).date().isoformat()


def parse_moment(text: str) -> datetime:
    """ISO 8601, or as a spreadsheet shows it with the year first. Raises `ValueError` for anything else."""
    text = text.strip()
    if parts := _YEAR_FIRST.fullmatch(text):
        text = f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}" + (f"T{parts[4]:0>2}{parts[5]}" if parts[4] else "")
    try:
        moment = datetime.fromisoformat(re.sub(r"\s*(UTC|z)$", "Z", text))
    except ValueError:
        moment = None
    if moment is None or not 1970 < moment.year < 3000:
        raise ValueError("it must be a date and time with the year first, such as 2026-10-25 14:30:00")
    return moment


def instant_of(moment: datetime, zone: str) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone_named(zone))).timestamp()


def parse_bound(given: Any, zone: str, option: str) -> float:
    """The instant that `since` or `until` names. A day stands for the midnight at which it starts."""
    if given is None:
        return -math.inf if option == "since" else math.inf
    if isinstance(given, str) and (ago := _DAYS_AGO.get(given.strip().lower())) is not None:
        given = datetime.now(zone_named(zone)).date() - timedelta(days=ago)
    if isinstance(given, date):
        return instant_of(given if isinstance(given, datetime) else datetime.combine(given, time()), zone)
    try:
        return instant_of(parse_moment(str(given)), zone)
    except ValueError:
        raise InputError(
            f"{option} must be yesterday, today, or a date such as 2026-10-25 or 2026-10-25T14:30; not {given!r}"
        ) from None


def parse_seconds(given: str | float, option: str) -> float:
    """A length of time such as `10s`, `5m` or `1h`. A bare number is seconds."""
    parts = re.fullmatch(r"\s*(\d{0,9}\.?\d+)\s*([a-z]*)\s*", str(given).lower())
    if not parts or parts[2] not in _UNITS or not float(parts[1]):
        raise InputError(f"{option} must be a length of time, such as 10s, 5m or 1h; not {given!r}")
    return float(parts[1]) * _UNITS[parts[2]]
