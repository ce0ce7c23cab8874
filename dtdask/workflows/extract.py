"""Filling a feature store, and doing only what is missing from it."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import digests, files, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import versions
from dtdask.corpus.corpus import Corpus
from dtdask.engine.collector import Summed
from dtdask.engine.failures import CRASH, Errors, Failures, check_errors
from dtdask.engine.harvest import Harvest, Tally, Work, tally_share
from dtdask.engine.plan import Builder, Job, Plan
from dtdask.engine.sampling import View
from dtdask.methods.inputs import CLIP_COLUMNS, CorpusInput, differences, open_footage
from dtdask.methods.registry import DEFAULT_METHOD, checked_options, method_named, record, restore
from dtdask.storage import parts
from dtdask.storage.lock import sole_writer
from dtdask.storage.parts import Part
from dtdask.storage.store import ADDING, COMPLETE, REWRITING, Store
from dtdask.video.framing import Clip
from dtdask.workflows.compaction import compact, spill, stored_parts

_PARTS_A_TASK = 64


@dataclass
class Extraction:
    """What a run of `extract` did. `described` clips were read in this run, and `reused` ones were not."""

    store: str
    clips: int
    samples: int
    described: int
    reused: int
    skipped: list[dict[str, str]]
    settings: dict[str, Any]


def extract(
    corpus: Any,
    out: urls.Location,
    method: str | None = None,
    *,
    errors: Errors = "raise",
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
    **options: Any,
) -> Extraction:
    """Write a method's features for every clip to a zarr store at any fsspec URL.

    Run again, it adds new clips, redoes changed ones, retries failed ones and drops removed ones. A run that
    is stopped at any moment resumes. `options` are the descriptor's and the sampling's.
    """
    check_errors(errors)
    method = method or DEFAULT_METHOD
    options = checked_options([method], options)
    for name in set(options).intersection(method_named(method).estimator_options):
        raise InputError(f"{name} does not change the features; give it to train or evaluate")
    store = Store(urls.absolute(out), storage_options)
    corpus = open_footage(corpus, storage_options, ucla_classes)
    view = CorpusInput(corpus).view(method, options)._replace(bounded=False)
    view.check()
    was_absent = _checked_marker(store, view) is None and not files.exists(store.url, storage_options)
    description = record(view.descriptor, view.sampling) | {"method": method, "versions": versions()}
    try:
        with sole_writer(store.url, storage_options) as check_lock:
            return _Run(corpus, view, store, description, errors, check_lock).finish()
    except InputError:
        if was_absent and store.holds_nothing():
            files.remove(store.url, storage_options)
        raise


def _checked_marker(store: Store, view: View) -> dict[str, Any] | None:
    marker = store.marker()
    if marker is not None and not store.holds_nothing():
        with store.reading():
            held = View(*restore(marker, store.name))
        if difference := differences(held, view):
            raise InputError(f"{store.name}: {difference}; give the same settings, or another --out")
    return marker


def clip_keys(corpus: Corpus, view: View) -> np.ndarray:
    """For each clip, a hash of all that its features depend on. A repeated row gets a key of its own."""
    decisive = corpus.clips[["url", "member", "version", *Clip._fields[1:]]]
    repeats = decisive.groupby(list(decisive), sort=False, dropna=False).cumcount()
    salt = digests.digest(record(view.descriptor, view.sampling)).encode()
    rows = zip(*(decisive[name].tolist() for name in decisive), repeats.tolist(), strict=True)
    return np.array([hashlib.blake2b(ascii(row).encode(), digest_size=16, key=salt).hexdigest() for row in rows], "S32")


class _Run:
    def __init__(
        self, corpus: Corpus, view: View, store: Store, description: dict[str, Any], errors: Errors, check_lock: Any
    ) -> None:
        self._corpus, self._view, self._store, self._errors, self._check_lock = corpus, view, store, errors, check_lock
        self._marker = _checked_marker(store, view) or {"state": REWRITING}
        self._description, self._keys = description, clip_keys(corpus, view)
        self._failures = Failures()

    def finish(self) -> Extraction:
        store, clips, state = self._store, self._corpus.clips, self._marker["state"]
        if state == COMPLETE and self._marker.get("contents") == self._contents([]):
            store.drop_parts()
            return self._summary(store.array("features").shape[0], described=0)
        old = stored_parts(store) if state != REWRITING else []
        chosen, spare = _providers(old + self._leftover_parts(), self._keys)
        missing = np.flatnonzero(~pd.Index(self._keys).isin([key for _, keys in chosen for key in keys]))
        store.mark(self._description, REWRITING if state == REWRITING else ADDING)
        try:
            fresh = self._describe(missing, spare) if len(missing) else []
            chosen += [(part, part.keys) for part in fresh]
            if not any(len(part.samples) for part, _ in chosen):
                self._failures.explain_empty(clips, self._corpus.name)
        except InputError:
            if state == COMPLETE:  # bad input leaves a sound store as it was
                store.seal(self._marker, keep_parts=True)
            raise
        left_out = self._failures.skipped(clips)
        description = self._description | {"contents": self._contents(left_out)}
        if description["contents"] != self._marker.get("contents") or state != COMPLETE:
            self._check_lock()
            chosen = spill(store, chosen)
            store.mark(self._description, REWRITING)
            compact(store, chosen, clips, self._keys, self._failures, self._view.descriptor.width)
        self._check_lock()
        store.seal(description)
        return self._summary(store.array("features").shape[0], described=len(missing) - len(self._failures))

    def _contents(self, left_out: list[dict[str, str]]) -> str:
        columns = pd.util.hash_pandas_object(self._corpus.clips[list(CLIP_COLUMNS)], index=False).to_numpy()
        return digests.digest([hashlib.blake2b(self._keys.tobytes() + columns.tobytes()).hexdigest(), left_out])

    def _summary(self, samples: int, described: int) -> Extraction:
        kept, left_out = len(self._corpus) - len(self._failures), self._failures.skipped(self._corpus.clips)
        return Extraction(self._store.name, kept, samples, described, kept - described, left_out, self._description)

    def _leftover_parts(self) -> list[Part]:
        url, options = self._store.url, self._store.options
        names = [name for name in files.names_in(urls.join(url, parts.FOLDER), options) if name.endswith(".part")]
        lots = (names[first : first + _PARTS_A_TASK] for first in range(0, len(names), _PARTS_A_TASK))
        results = tasks.run_in_order(lots, lambda lot: tasks.call(parts.read_parts, url, lot, options))
        return [part for _, found in results for part in found]

    def _describe(self, missing: np.ndarray, spare: dict[str, Part]) -> list[Part]:
        plan = Plan(self._corpus, [self._view], missing)
        build = Builder([self._view], tally=partial(_remembered_tally, self._store))
        advance, made = progress.stage("Reading video", plan.total), []

        def empty_part(job: Job) -> Part:
            keys, share = self._keys[sorted(job.clips)], (0, 1) if job.share is None else (job.share, job.shares)
            return Part(digests.digest([keys.astype(str).tolist(), share]) + ".part", keys, keys[:0], keys[:0], share)

        def is_needed(job: Job) -> bool:
            if (done := spare.get(empty_part(job).name)) is not None and job.share is not None:
                made.append(done)
                advance(job.cost)
                return False
            return True

        def task(job: Job) -> Any:
            return build(job, partial(_write_part, self._store, empty_part(job), sorted(job.clips)))

        for job, result in tasks.run_in_order(filter(is_needed, plan), task, Job.split):
            part, failures = (None, dict.fromkeys(job.clips, CRASH)) if result is tasks.CRASHED else result
            made += [part] if part else []
            self._failures.add(failures)
            if self._errors == "raise":
                self._failures.raise_first(self._corpus.clips)
            advance(job.cost)
        return made


def _providers(candidates: list[Part], keys: np.ndarray) -> tuple[list[tuple[Part, np.ndarray]], dict[str, Part]]:
    """The parts, each with the keys for which it will be used, that give every share of a wanted clip once.

    Also, by name, the sound parts, some of which may be shares of a clip that is still incomplete.
    """
    wanted = set(keys.tolist())
    found: dict[tuple[bytes, int], dict[int, int]] = defaultdict(dict)  # by key and count of shares, then by share
    for number, part in enumerate(candidates):
        for key in wanted.intersection(part.keys[part.whole].tolist()):
            found[key, part.share[1]].setdefault(part.share[0], number)
    uses = defaultdict(list)
    for (key, shares), numbers in found.items():
        if len(numbers) == shares and key in wanted:
            wanted.remove(key)
            for number in numbers.values():
                uses[number].append(key)
    chosen = [(candidates[number], np.array(used, "S32")) for number, used in sorted(uses.items())]
    return chosen, {part.name: part for part in candidates if part.whole.all()}


def _write_part(store: Store, part: Part, clips: list[int], harvest: Harvest) -> tuple[Part, Failures]:
    if not urls.is_url(store.url) and not files.exists(urls.join(store.url, files.MARKER)):
        raise InputError(f"{store.name}: a worker cannot see this store; put it on a shared disk or in a bucket")
    samples = harvest.samples[0].copy()
    samples["clip"] = np.searchsorted(clips, samples["clip"])
    part = part._replace(whole=~np.isin(clips, list(harvest.failures)), samples=samples)
    if len(samples) or part.whole.any():
        parts.write_part(store.url, part, harvest.features[0], store.options)
    return part, harvest.failures


def _remembered_tally(store: Store, work: Work, views: Sequence[View], share: tuple[int, int], index: Any) -> Tally:
    """A share of a long file's whole clips, kept so that a stopped run need not decode it again."""
    source, view = work.source, views[0]
    regions = [clip[1:] for clip in work.clips]
    name = digests.digest([source.url, source.member, source.version, regions, share, record(*view[:2])]) + ".share"
    if (kept := parts.read_arrays(store.url, name, store.options)) is not None:
        tally = Tally()
        for place, clip in enumerate(work.clips):
            if f"samples{place}" in kept:
                kept[f"samples{place}"]["clip"] = clip.number
                tally.summed[0, clip.number] = Summed(kept[f"samples{place}"], kept[f"summaries{place}"])
        return tally
    tally = tally_share(work, views, share, index)
    if not tally.failures:
        places = {clip.number: place for place, clip in enumerate(work.clips)}
        arrays = {
            f"{field}{places[clip]}": a
            for (_, clip), summed in tally.summed.items()
            for field, a in summed._asdict().items()
        }
        parts.write_arrays(store.url, name, arrays, store.options)
    return tally
