"""Posting each new event to a URL, at least once. The URL is a secret, and is never shown or stored."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.storage.scores import ScoreFolder

_WAITS = (0, 1, 3)  # seconds before each try
_TIMEOUT = 10
_SAVED_EVERY = 100  # events


def check_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError("notify must be an http or https URL")


class Outbox:
    """Events enter it before they are committed, and leave only when the server has taken them."""

    def __init__(self, state: ScoreFolder) -> None:
        self._url, self._options = urls.join(state.root.url, "outbox.json"), state.root.options
        self._waiting: dict[str, Any] = files.read_json(self._url, dict, self._options)
        self.failure = ""  # why some are still waiting

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, events: pd.DataFrame) -> None:
        if len(events):
            self._waiting |= {event["id"]: event for event in events.round(6).to_dict("records")}
            self._save()

    def deliver(self, url: str) -> int:
        """Gives the number that were taken."""
        before = len(self)
        if before:
            with ThreadPoolExecutor(1) as apart:  # a notebook has an event loop running already
                apart.submit(asyncio.run, self._deliver(url)).result()
            self._save()
        return before - len(self)

    async def _deliver(self, url: str) -> None:
        import aiohttp

        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT), trust_env=True) as session:
            for number, (event_id, event) in enumerate(list(self._waiting.items()), 1):
                status = await self._post(session, url, event)
                if status < 300:
                    del self._waiting[event_id]
                elif _is_outage(status):
                    return
                if number % _SAVED_EVERY == 0:
                    self._save()

    async def _post(self, session: Any, url: str, event: dict[str, Any]) -> int:
        """The last status, which is 503 if the server cannot be reached."""
        import aiohttp

        for wait in _WAITS:
            await asyncio.sleep(wait)
            try:
                # A redirected POST would arrive as a GET, without its event.
                async with session.post(url, json=event, allow_redirects=False) as response:
                    status, cause = response.status, f"the server answered {response.status}"
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:  # its text may hold the URL
                status, cause = 503, f"the server cannot be reached ({type(error).__name__})"
            if not _is_outage(status):
                break
        self.failure = cause if status >= 300 else self.failure
        return status

    def _save(self) -> None:
        files.write_bytes(self._url, json.dumps(self._waiting).encode(), self._options)


def _is_outage(status: int) -> bool:
    return status >= 500 or status in (408, 429)
