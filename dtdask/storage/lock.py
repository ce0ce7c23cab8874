"""One writer at a time, on any storage, with no lock left behind by a killed one."""

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from dtdask.core import files, urls
from dtdask.core.errors import DtdaskError, InputError, OutageError

FOLDER = "writers"
_BEAT_SECONDS = 2.0
_SILENT_BEATS = 8  # a writer on another machine is dead after so many


@dataclass(frozen=True)
class Lock:
    """The right to write a folder. Tasks carry it, so that those of a killed run write nothing once another starts."""

    url: str
    note: str
    options: files.Options = field(default=None, repr=False)

    def check(self) -> None:
        if files.exists(self.note, self.options):
            return
        name = urls.redact(self.url)
        if not urls.is_url(self.url) and not files.exists(self.url):
            raise InputError(f"{name}: a worker cannot see this folder; put it on a shared disk or in a bucket")
        raise OutageError(f"{name}: another writer took this folder over; run again when it is done")


READ_ONLY = Lock("", "")
"""What a reader holds."""


@contextmanager
def sole_writer(url: str, options: files.Options = None) -> Iterator[Lock]:
    """Hold the folder at `url`, or refuse.

    Each writer leaves a note and then reads the others', so two can never both go on.
    """
    folder = urls.join(url, FOLDER)
    note = urls.join(folder, f"{uuid.uuid4().hex}.json")
    me = {"host": socket.gethostname(), "space": _process_space(), "pid": os.getpid(), "born": _birth(os.getpid())}
    stopped = threading.Event()

    def sign() -> None:
        files.write_bytes(note, json.dumps(me | {"beat": time.time()}).encode(), options)

    def beat() -> None:
        while not stopped.wait(_BEAT_SECONDS):
            with suppress(DtdaskError):
                if files.exists(note, options):
                    sign()

    for attempts_left in (2, 1, 0):  # two that start together both step back, and one comes back first
        sign()
        rival = _living_rival(folder, note, sign, options)
        if rival is None:
            break
        files.remove(note, options)
        if not attempts_left:
            raise InputError(f"{urls.redact(url)}: process {rival['pid']} on {rival['host']} is writing here")
        time.sleep(random.uniform(0, 0.3))
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield Lock(url, note, options)
    finally:
        stopped.set()
        heart.join(_BEAT_SECONDS)
        with suppress(DtdaskError):
            files.remove(note, options)


def _living_rival(folder: str, mine: str, sign: Callable[[], None], options: files.Options) -> dict[str, Any] | None:
    for name in files.names_in(folder, options):
        note = urls.join(folder, name)
        if note == mine or not name.endswith(".json") or (rival := _read(note, options)) is None:
            continue
        if rival["space"] == _process_space():
            if _birth(rival["pid"]) == rival["born"]:
                return rival
        else:  # its clock may differ from ours, so watch for a new beat
            for _ in range(2 * _SILENT_BEATS):
                time.sleep(_BEAT_SECONDS / 2)
                sign()
                if (latest := _read(note, options)) != rival:
                    if latest is None:
                        break
                    return rival
        files.remove(note, options)
    return None


def _read(note: str, options: files.Options) -> dict[str, Any] | None:
    try:
        return json.loads(files.read_bytes(note, options))
    except ValueError:  # it was withdrawn meanwhile
        return None


def _process_space() -> str:
    """Equal for two processes only if each can look the other up by its number."""
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return f"{socket.gethostname()} {namespace}"


def _birth(pid: int) -> int | None:
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else round(process.create_time() - psutil.boot_time())
    except psutil.NoSuchProcess:
        return None
