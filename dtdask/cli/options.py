"""The groups of options that several commands share."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from dtdask.core.errors import InputError

Flag = Annotated[bool, Parameter(show_default=False)]

DryRun = Annotated[Flag, Parameter(help="Only say how many files, hours, bytes and core-hours are still to do.")]
Corpus = Annotated[
    str, Parameter(help="A video, folder, glob, ZIP archive, CSV manifest or feature store, at any URL.")
]
Footage = Annotated[str, Parameter(help="A video, folder, glob, ZIP archive or CSV manifest, at any URL.")]
Model = Annotated[str, Parameter(help="builtin, for smoke, fire and water; or a file that `dtdask train` wrote.")]
_SECRET = re.compile(r"secret|passw|token|credential|auth|(^|[._])key(_id)?$|connection_string", re.IGNORECASE)


@Parameter(name="*", group="Frames")
@dataclass(frozen=True)
class FrameOptions:
    frames: str | None = None
    "START:STOP of each clip, from 0, such as 1:50."
    resize: str | None = None
    "WIDTHxHEIGHT, or a factor such as 0.5."
    fps: float | None = None
    "Drop frames, by timestamp, down to this rate."
    gray: Flag = False
    "Leave colour out."


@Parameter(name="*", group="Samples")
@dataclass(frozen=True)
class WindowOptions:
    window: int | None = None
    "Cut clips into windows of this many frames."
    step: int | None = None
    "Frames from one window to the next; by default, the window."
    side: int | None = None
    "Scale each frame to this many pixels along its longer side."
    levels: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    "LOW:HIGH, the values that are black and white in arrays and images of more than 8 bits."


@Parameter(name="*", group="Samples")
@dataclass(frozen=True)
class SampleOptions(WindowOptions):
    block: int | None = None
    "Cut frames into square blocks of this many pixels."


@Parameter(name="*", group="Descriptor")
@dataclass(frozen=True)
class NetworkOptions:
    network: str | None = None
    "For builtin, fused-deep and network: a local folder that holds DINOv2-small, to work offline."


@Parameter(name="*", group="Descriptor")
@dataclass(frozen=True)
class DescriptorOptions(NetworkOptions):
    radius: float | None = None
    "LBP radius; by default 2, or 1 for lbp-top and for blocks."
    time_radius: float | None = None
    "For lbp-top: the radius in time; by default, 1."
    neighbors: int | None = None
    "LBP neighbours, from 4 to 16, or to 24 with a uniform mapping; by default, 8."
    mapping: str | None = None
    "plain, uniform, rotation-invariant or rotation-invariant-uniform."
    patches: str | None = None
    "ROWSxCOLUMNS of LBP histograms; by default 3x3, or 1x1 for lbp-top and for blocks."
    scales: str | None = None
    "For bsif-top, the sides of its filters in pixels; by default, 3,5,7."
    order: int | None = None
    "The number of states of an LDS; by default, 10, or 3 for bos."


@Parameter(name="*", group="Learning")
@dataclass(frozen=True)
class LearningOptions:
    classifier: str | None = None
    "For the LBP methods: nn or svm."
    dimensions: int | None = None
    "The dimensions of a projection, in place of the pretrial's choice."
    discriminants: int | None = None
    "Add the discriminant step to a projection, keeping so many."
    epsilon: float | None = None
    "For impulse: how close two points must be, in place of the pretrial's choice."
    words: int | None = None
    "For bos, the size of the codebook; by default, 96."
    seed: int = 0
    "The seed of every random choice."


@Parameter(name="*", group="Cameras and clocks")
@dataclass(frozen=True)
class SpanOptions:
    since: str | None = None
    "Only files that begin from this time on: yesterday, today, 2026-10-25 or 2026-10-25T14:30."
    until: str | None = None
    "Only files that begin before this time. A day stands for its start."


@Parameter(name="*", group="Cameras and clocks")
@dataclass(frozen=True)
class ClockOptions(SpanOptions):
    names: str | None = None
    "How the end of each path gives its camera and time, such as '{camera}/%Y-%m-%d_%H-%M-%S'."
    timezone: str | None = None
    "That of the names, such as Europe/Paris; by default, UTC."


@Parameter(name="*", group="Labels and events")
@dataclass(frozen=True)
class RuleOptions:
    classes: Annotated[list[str] | None, Parameter(negative="")] = None
    "The classes that raise events, such as smoke,fire; by default, all but other, background and none."
    smooth: Annotated[bool | None, Parameter(show_default=False)] = None
    "Let neighbouring blocks and windows sway each other, as they do by default."
    still: float | None = None
    "Blocks that move by fewer gray levels than this are static; by default, 1.5."
    mask: Annotated[list[str] | None, Parameter(negative="")] = None
    "Leave out TOP,LEFT,HEIGHT,WIDTH, or the black parts of an image. CAMERA=MASK is for one camera."
    min_area: int | None = None
    "The touching blocks that an event needs; by default, 4."
    min_duration: float | None = None
    "The seconds that an event must last; by default, 2."
    min_confidence: float | None = None
    "The confidence that an event's blocks need; by default, the model's threshold for each class."


@Parameter(name="*", group="Running")
@dataclass(frozen=True)
class StorageOptions:
    storage_option: Annotated[list[str] | None, Parameter(negative="")] = None
    "KEY=VALUE for the storage, such as anon=true. Not for secrets."
    json: Flag = False
    "Print the result as JSON."

    def storage(self) -> dict[str, Any] | None:
        """For fsspec. A dotted key, such as client_kwargs.region_name, nests."""
        options: dict[str, Any] = {}
        for item in self.storage_option or ():
            key, equals, value = item.partition("=")
            if not equals or not re.fullmatch(r"[\w.]+", key):
                raise InputError("a storage option is KEY=VALUE, such as anon=true")
            if _SECRET.search(key) or re.search(r"secret|password|://[^/]*@", value, re.IGNORECASE):
                raise InputError(
                    f"the storage option {key} would show a secret to others; use the AWS environment variables"
                )
            *parents, name = key.split(".")
            level = options
            for parent in parents:
                level = level.setdefault(parent, {})
            level[name] = typed_value(value)
        return options or None

    def reading(self, **others: Any) -> dict[str, Any]:
        """The arguments with which a command reads footage: it goes on past a bad clip."""
        return {"errors": "record", "storage_options": self.storage(), **others}


@Parameter(name="*", group="Running")
@dataclass(frozen=True)
class RunOptions(StorageOptions):
    plugin: Annotated[list[str] | None, Parameter(negative="")] = None
    "A Python file to run first, which defines your own methods with dt.Method."
    workers: int | None = None
    "Local worker processes; by default, one for each core."
    scheduler: str | None = None
    "The address of a running dask scheduler; or set DASK_SCHEDULER_ADDRESS."


def typed_value(text: str) -> Any:
    """A number or a truth value if the text spells one, and otherwise the text."""
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return text


def given(*groups: Any) -> dict[str, Any]:
    return {name: value for group in groups for name, value in vars(group).items()}


def whole_numbers(text: str | None, name: str) -> list[int] | None:
    if text is not None and not re.fullmatch(r"\s*[1-9]\d*(\s*,\s*[1-9]\d*)*\s*", text):
        raise InputError(f"{name} must be whole numbers from 1, such as 1,2,5; not {text!r}")
    return None if text is None else [int(number) for number in text.split(",")]


def sweeps(items: list[str] | None) -> dict[str, list[Any]]:
    swept = {}
    for item in items or ():
        name, equals, values = item.partition("=")
        if not equals or not values.strip():
            raise InputError(f"a sweep is OPTION=VALUE,VALUE, such as patches=1x1,2x2; not {item!r}")
        swept[name.strip().lstrip("-").replace("-", "_")] = [typed_value(value.strip()) for value in values.split(",")]
    return swept
