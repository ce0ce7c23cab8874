"""The name under which a clip's outputs are filed: its source's path below the corpus."""

import math
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from dtdask.core import urls
from dtdask.corpus.corpus import Corpus
from dtdask.corpus.folders import natural_order
from dtdask.engine.keys import Keys
from dtdask.labelling.records import LabelledClip
from dtdask.video.framing import Clip

_LONGEST, _LONGEST_BYTES = 80, 120  # of one folder's or file's name, so that there is room for what is added


def name_clips(corpus: Corpus, keys: Keys, known: Mapping[str, LabelledClip]) -> dict[int, LabelledClip]:
    """A blank record for each clip, by its number. A row that repeats an earlier one has none.

    A clip that the folder knows keeps its name, also after a move. A new one takes a name that no other has.
    """
    numbers = sorted({place: number for number, place in reversed(list(enumerate(keys.places)))}.values())
    columns = {name: corpus.clips[name].tolist() for name in ("path", "url", "root", "member")}
    by_place = {clip.place: clip for clip in known.values()}
    named = {n: by_place[keys.places[n]] for n in numbers if keys.places[n] in by_place}
    claimed = {clip.name for clip in named.values()}
    unclaimed = [clip for clip in known.values() if clip.name not in claimed]
    moved = {(clip.usual_name, clip.signature[:16]): clip for clip in unclaimed if clip.place}
    from_format_1 = defaultdict(list)
    for clip in sorted((clip for clip in unclaimed if not clip.place), key=lambda clip: natural_order(clip.name)):
        from_format_1[clip.path].append(clip)
    taken = {name.casefold() for name in known}

    new = sorted((n for n in numbers if n not in named), key=lambda n: columns["url"][n])
    for number, region in zip(new, corpus.records(new), strict=True):
        path, url, root, member = (column[number] for column in columns.values())
        usual, extension = _usual_name(url, root, member, region)
        earlier = moved.pop((usual, keys.signatures[number][:16]), None) or (
            _take(from_format_1, path, url) if from_format_1 else None
        )
        choices = [usual, usual + extension, f"{usual}.{keys.places[number][:8]}", f"{usual}.{keys.places[number]}"]
        name = earlier.name if earlier else next(name for name in choices if name.casefold() not in taken)
        taken.add(name.casefold())
        named[number] = LabelledClip(name, path, usual)
    clocks = (corpus.clips[name].tolist() for name in (("group", "began", "zone") if corpus.is_dated else ("group",)))
    origins = list(zip(keys.places, keys.signatures, keys.keys, *clocks, strict=True))
    return {n: LabelledClip(named[n].name, columns["path"][n], named[n].usual_name, *origins[n]) for n in numbers}


def _take(by_path: Mapping[str, list[LabelledClip]], path: str, url: str) -> LabelledClip | None:
    """Format 1 knew a clip by its path as it was typed, and numbered those of one path in the order of their rows."""
    clips = by_path.get(path) or by_path.get(url) or (None if urls.is_url(url) else by_path.get(os.path.relpath(url)))
    return clips.pop(0) if clips else None


def _usual_name(url: str, root: str, member: str, region: Clip) -> tuple[str, str]:
    """Dots are kept for what dtdask adds, so no source can spell another's name. Also gives the extension."""
    *folders, file = _components(url)
    shared = len(os.path.commonprefix([folders, _components(root)]))  # noqa: RUF071
    stem, extension = posixpath.splitext(file)
    name = "/".join(map(safe_name, [*folders[shared:], stem]))
    return ".".join([name, *([safe_name(member[-16:])] if member else []), *_bounds(region)]), "." + safe_name(
        extension[1:]
    )


def _components(url: str) -> list[str]:
    path = urls.split_chain(urls.redact(url))[0].partition("://")[2] if urls.is_url(url) else url
    return [name for name in path.split("/") if name] or [""]


@lru_cache(maxsize=1024)
def safe_name(name: str) -> str:
    short = re.sub(r"[^\w-]+", "_", name)[-_LONGEST:].encode()[-_LONGEST_BYTES:]
    return short.decode(errors="ignore").lstrip("-") or "clip"


def _bounds(region: Clip) -> list[str]:
    """Such as `100-250` for frames, `2000ms-3500ms` for times, and `t0-l64-h32-w48` for pixels."""
    start = f"{region.start}" if math.isnan(region.start_time) else f"{1000 * region.start_time:.0f}ms"
    stop = f"{region.stop}" if math.isnan(region.stop_time) else f"{1000 * region.stop_time:.0f}ms"
    frames = [f"{start}-{'end' if stop == '-1' else stop}"] if (start, stop) != ("0", "-1") else []
    box = region.top, region.left, region.height, region.width
    return frames + (["t{}-l{}-h{}-w{}".format(*box)] if not region.is_whole_frame else [])
