"""The options that several public functions share, so that each shows them in its signature and its help."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    name: str
    kind: Any
    help: str


SAMPLING = (
    Option("frames", tuple[int, int] | str, 'The frames of each clip to use, as (start, stop) or "START:STOP".'),
    Option("resize", tuple[int, int] | str | float, 'A size as (height, width), the same as "WIDTHxHEIGHT", or a '
        "factor. It is the size of each clip; with `block`, it is that of the whole frame."),
    Option("side", int, "Scale each frame to this many pixels along its longer side."),
    Option("fps", float, "Drop frames, by their timestamps, down to this many a second."),
    Option("gray", bool, "Leave colour out."),
    Option("levels", tuple[float, float] | str, "The values that are black and white in arrays of more than 8 bits."),
    Option("window", int, "Cut clips into windows of this many frames."),
    Option("step", int, "The frames from one window to the next. By default it is the window."),
    Option("block", int, "Cut frames into square blocks of this many pixels. This also changes the defaults of "
        "`radius`, `patches` and `neighbors`, and the meaning of `resize`."),
)  # fmt: skip
DESCRIPTOR = (
    Option("radius", float, "The radius of LBP in pixels. By default it is 2, or 1 for lbp-top, vlbp and blocks."),
    Option("time_radius", float, "For lbp-top and vlbp, the radius in frames. By default it is 1."),
    Option("neighbors", int, "The points on an LBP ring. By default there are 8; vlbp has 4, or 2 for blocks."),
    Option("mapping", str, "One of plain, uniform, rotation-invariant and rotation-invariant-uniform."),
    Option("patches", tuple[int, int] | str, "The rows and columns of LBP histograms. By default they are 3x3, or 1x1 "
        "for lbp-top, vlbp and blocks."),
    Option("scales", tuple[int, ...] | str, "For bsif-top, the sides of its filters. By default they are 3, 5 and 7."),
    Option("order", int, "The number of states of an LDS. By default it is 10, or 3 for bos."),
    Option("network", str, "For the methods that run a network, its name on Hugging Face or its folder."),
)  # fmt: skip
LEARNING = (
    Option("classifier", str, 'For the methods of histograms, "nn" or "svm".'),
    Option("dimensions", int, "The dimensions of a projection, in place of the pretrial's choice."),
    Option("discriminants", int, "Add the discriminant step to a projection, and keep this many discriminants."),
    Option("epsilon", float, "For impulse, how close two points must be, in place of the pretrial's choice."),
    Option("words", int, "For bos, the size of the codebook. By default it is 96."),
)
READING = (
    Option("errors", str, 'With "raise", a clip that cannot be read ends the work. With "record", it is skipped, and '
        "the result lists it."),
    Option("ucla_classes", int, "For the UCLA database, choose its 50, 9 or 8 classes."),
    Option("storage_options", dict, 'Settings for fsspec, such as {"anon": True}.'),
)  # fmt: skip


def taking(*groups: tuple[Option, ...]) -> Callable[[Function], Function]:
    """Put these options in the place of a function's `**options`, and at the end of its Parameters."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        options = [option for group in groups for option in group]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind | None)
            for name, kind, _ in options
        ]
        function.__signature__ = signature.replace(parameters=named + added)  # type: ignore[attr-defined]
        described = [*options, *(option for option in READING if option.name in signature.parameters)]
        entries = "".join(f"{option.name} : {_kind_of(option)}\n{_indented(option.help)}\n" for option in described)
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("\nReturns\n", f"{entries}\nReturns\n", 1)
        return function

    return decorate


def _kind_of(option: Option) -> str:
    return f"{inspect.formatannotation(option.kind)}, optional"


def _indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 112), "    ")
