"""What the drawing view asks of the server."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from dtdask.app.footage import Footage
from dtdask.app.regions import Regions
from dtdask.app.sheet import Sheet, StaleError
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError, InputError
from dtdask.methods.common_scale import COMMON_SIDE
from dtdask.video.framing import Clip, Crop
from dtdask.video.reader import FrameIndex

FRAMES, BOX = ("start", "stop"), ("top", "left", "height", "width")
_LISTED, _BLOCK = 60, 16


class Drawing:
    """`complete_list` is called before the videos are first listed, since some may be slow to find."""

    def __init__(self, footage: Footage, regions: Regions, complete_list: Callable[[], None] = lambda: None) -> None:
        self._footage, self._regions, self._complete_list = footage, regions, complete_list

    @cached
    def _table(self) -> pd.DataFrame:
        self._complete_list()
        videos = self._footage.videos
        return pd.DataFrame(
            {"name": [each.name for each in videos], "url": [self._address(n) for n in range(len(videos))]}
        )

    def _address(self, video: int) -> str:
        own = self._footage.videos[video]
        return self._regions.address_of(self._regions.path_to(own.url, own.member))

    def videos(self, search: str = "", marked: str = "", offset: str = "0") -> dict[str, Any]:
        table = self._table.assign(marks=self._table["url"].map(self._regions.rows()["url"].value_counts()).fillna(0))
        for word in search.split():
            table = table[table["name"].str.contains(word, case=False, regex=False)]
        table = table[table["marks"] > 0] if marked else table
        listed = table[["name", "marks"]].iloc[whole(offset) :].head(_LISTED).reset_index(names="number")
        return {"total": len(table), "videos": listed.to_dict("records")}

    def video(self, video: int) -> dict[str, Any]:
        index, rows = self._footage.index(video), self._regions.rows()
        own = rows[rows["url"] == self._address(video)]
        return {
            "name": self._footage.videos[video].name, "frames": len(index), "height": index.shape[0],
            "width": index.shape[1], "seconds": float(index.times[-1]), "damage": index.damage,
            "block": math.ceil(_BLOCK * max(1, max(index.shape) / COMMON_SIDE)), "camera": self.camera(video),
            "regions": [_region(row, index) for row in own.to_dict("records")],
            "counts": rows["label"].value_counts().sort_index().to_dict(),
        }  # fmt: skip

    def camera(self, video: int) -> str:
        rows = self._regions.rows()
        named = rows["group"][(rows["url"] == self._address(video)) & (rows["group"] != "")]
        return named.iat[0] if len(named) else self._footage.videos[video].camera

    def save(self, video: int, change: dict[str, Any]) -> dict[str, Any]:
        """Add a `region`, replace the one with an `id`, delete that one, or set the `camera` of all."""
        region, row_id = change.get("region"), change.get("id")
        camera = typed(change["camera"]) if "camera" in change else self.camera(video)
        values = None if region is None and (row_id or "camera" in change) else self.checked(video, region)

        def edit(sheet: Sheet) -> None:
            rows = sheet.rows()
            rows = (
                rows[[self._regions.address_of(path) == self._address(video) for path in rows["path"]]]
                if len(rows)
                else rows
            )
            if row_id and row_id not in rows["id"].tolist():
                raise StaleError(f"{self._regions.name}: that row was changed elsewhere, so nothing was saved")
            if values and row_id:
                old = _region(rows[rows["id"] == row_id].to_dict("records")[0], self._footage.index(video))
                groups = (names for names in (("label",), *zip(FRAMES), BOX) if any(values[n] != old[n] for n in names))
                sheet.change(row_id, {name: values[name] for names in groups for name in names})
            elif values:
                sheet.add(values | {"group": camera})
            elif row_id:
                sheet.remove(row_id)
            else:  # from the last, since the id of a row depends on those like it above
                for each in rows["id"][rows["group"] != camera].tolist()[::-1]:
                    sheet.change(each, {"group": camera})

        self._regions.edit(typed(change.get("key")), edit)
        return self.video(video)

    def checked(self, video: int, region: Any) -> dict[str, Any]:
        """The cells of a row for this rectangle."""
        if not isinstance(region, dict) or not all(type(region.get(n)) is int and region[n] >= 0 for n in FRAMES + BOX):
            raise InputError("a rectangle needs whole numbers from 0 for its frames and its place")
        numbers, index = {name: region[name] for name in FRAMES + BOX}, self._footage.index(video)
        if not (label := typed(region.get("label"))):
            raise InputError("give the rectangle a class")
        if numbers["stop"] <= numbers["start"] or min(numbers["height"], numbers["width"]) < 1:
            raise InputError("the rectangle is empty, or its last frame is before its first")
        Clip(0, **numbers).check_length(len(index))
        Crop(Clip(0, **numbers), None, index.shape)
        own = self._footage.videos[video]
        return {"path": self._regions.path_to(own.url, own.member), "label": label} | numbers


def typed(text: Any) -> str:
    return " ".join(str(text or "").replace("\0", "").split())


def whole(text: str) -> int:
    if not text.isdecimal():
        raise InputError(f"{text!r} is not a whole number")
    return int(text)


def _region(row: dict[Any, Any], index: FrameIndex) -> dict[str, Any]:
    clip = Clip(0, *(row[field] for field in Clip._fields[1:]))
    with contextlib.suppress(ClipError):  # a time past the end is shown as the whole video
        clip = clip.in_frames(index)
    ends = {"stop": len(index) if clip.stop < 0 else clip.stop}
    ends |= {"height": clip.height or index.shape[0] - clip.top, "width": clip.width or index.shape[1] - clip.left}
    return {"id": row["id"], "label": row["label"]} | {name: getattr(clip, name) for name in FRAMES + BOX} | ends
