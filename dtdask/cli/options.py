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
Model = Annotated[
    str, Parameter(help="A file that `dtdask train` wrote, or builtin, which finds smoke, fire and water.")
]

# As docstrings of two lines, these would show their indentation in the help.
_BLOCK_HELP = (
    "Cut frames into square blocks of this many pixels. This also makes the default radius 1 and the default patches "
    "1x1, and --resize then gives the size of the whole frame."
)
_NETWORK_HELP = (
    "A Hugging Face image model, by its name or its folder. By default it is DINOv2-small. For a model or a store, "
    "this says where its own network now is."
)
_SECRET = re.compile(r"secret|passw|token|credential|auth|(^|[._])key(_id)?$|connection_string", re.IGNORECASE)


@Parameter(name="*", group="Frames")
@dataclass(frozen=True)
class FrameOptions:
    frames: str | None = None
    "Use only the frames START:STOP of each clip, counted from 0, such as 1:50."
    resize: str | None = None
    "Scale each clip to WIDTHxHEIGHT, or by a factor such as 0.5."
    fps: float | None = None
    "Drop frames, by their timestamps, down to this many a second."
    gray: Flag = False
    "Leave colour out."


@Parameter(name="*", group="Samples")
@dataclass(frozen=True)
class WindowOptions:
    window: int | None = None
    "Cut clips into windows of this many frames."
    step: int | None = None
    "Start windows this many frames apart. By default, that is the length of a window."
    side: int | None = None
    "Scale each frame to this many pixels along its longer side."
    levels: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    "Take LOW:HIGH as black and white in arrays and images of more than 8 bits."


@Parameter(name="*", group="Samples")
@dataclass(frozen=True)
class SampleOptions(WindowOptions):
    block: Annotated[int | None, Parameter(help=_BLOCK_HELP)] = None


@Parameter(name="*", group="Descriptor")
@dataclass(frozen=True)
class NetworkOptions:
    network: Annotated[str | None, Parameter(help=_NETWORK_HELP)] = None


@Parameter(name="*", group="Descriptor")
@dataclass(frozen=True)
class DescriptorOptions(NetworkOptions):
    radius: float | None = None
    "The radius of LBP in pixels. By default it is 2, or 1 for lbp-top, vlbp and blocks."
    time_radius: float | None = None
    "For lbp-top and vlbp, the radius in frames. By default it is 1."
    neighbors: int | None = None
    "The points on an LBP ring, from 4 to 16, or to 24 with a uniform mapping. By default it is 8; vlbp takes 2 to 4."
    mapping: str | None = None
    "How LBP codes become bins: plain, uniform, rotation-invariant or rotation-invariant-uniform."
    patches: str | None = None
    "Give a sample ROWSxCOLUMNS of LBP histograms. By default that is 3x3, or 1x1 for lbp-top, vlbp and blocks."
    scales: str | None = None
    "For bsif-top, the sides of its filters in pixels. By default they are 3,5,7."
    order: int | None = None
    "The number of states of an LDS. By default it is 10, or 3 for bos."


@Parameter(name="*", group="Learning")
@dataclass(frozen=True)
class LearningOptions:
    classifier: str | None = None
    "For the methods of histograms, nn (the nearest neighbour) or svm."
    dimensions: int | None = None
    "The dimensions of a projection. By default, cross-validation within the training clips chooses them."
    discriminants: int | None = None
    "Add the discriminant step to a projection, and keep this many discriminants."
    epsilon: float | None = None
    "For impulse, how close two points must be. By default, cross-validation within the training clips chooses it."
    words: int | None = None
    "For bos, the size of the codebook. By default it is 96."
    seed: int = 0
    "The seed of every random choice."


@Parameter(name="*", group="Cameras and clocks")
@dataclass(frozen=True)
class SpanOptions:
    since: str | None = None
    "Take only files that begin from this time on, such as yesterday, today, 2026-10-25 or 2026-10-25T14:30."
    until: str | None = None
    "Take only files that begin before this time. A day stands for its start."


@Parameter(name="*", group="Cameras and clocks")
@dataclass(frozen=True)
class ClockOptions(SpanOptions):
    names: str | None = None
    "How the end of each path gives its camera and time, such as '{camera}/%Y-%m-%d_%H-%M-%S'."
    timezone: str | None = None
    "The time zone of the names, such as Europe/Paris. By default it is UTC."


@Parameter(name="*", group="Labels and events")
@dataclass(frozen=True)
class RuleOptions:
    classes: Annotated[list[str] | None, Parameter(negative="")] = None
    "The classes that raise events, such as smoke,fire. By default all do, except other, background and none."
    smooth: Annotated[bool | None, Parameter(show_default=False)] = None
    "Let neighbouring blocks and windows sway each other, as they do by default."
    still: float | None = None
    "Blocks that move by fewer gray levels than this are static. By default it is 1.5."
    mask: Annotated[list[str] | None, Parameter(negative="")] = None
    "Leave out TOP,LEFT,HEIGHT,WIDTH, or the black parts of an image. CAMERA=MASK is for one camera."
    min_area: int | None = None
    "An event needs this many touching blocks. By default it is 4."
    min_duration: float | None = None
    "An event must last this many seconds. By default it is 2."
    min_confidence: float | None = None
    "An event's blocks need this confidence, from 0 to 1. By default it is the model's threshold for each class."


@Parameter(name="*", group="Running")
@dataclass(frozen=True)
class StorageOptions:
    storage_option: Annotated[list[str] | None, Parameter(negative="")] = None
    "Pass KEY=VALUE to the storage, such as anon=true. Keep secrets in the environment instead."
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
    "Start this many local workers. By default there is one for each core."
    scheduler: str | None = None
    "Use the running dask scheduler at this address. DASK_SCHEDULER_ADDRESS does the same."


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
