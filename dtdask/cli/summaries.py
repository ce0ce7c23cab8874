"""The lines in which each command sums up its result, when JSON is not asked for."""

import itertools
from typing import Any

from dtdask.cli.output import duration, shown, size, table
from dtdask.core.provenance import count

_HEADINGS = {
    "accuracy_interval": "95% interval",
    "accuracy_std": "±",
    "balanced_accuracy_interval": "95% interval",
    "balanced_accuracy": "balanced",
    "unknown_rate": "unknown",
    "seconds_per_sample": "µs a sample",
}
_DESCRIPTOR_FLAGS = ("radius", "time_radius", "neighbors", "mapping", "patches", "scales", "order")
_RATES = ("accuracy", "accuracy_std", "balanced_accuracy", "unknown_rate", "calibration_error", "same_cameras")


def settings_lines(recorded: dict[str, Any], subject: str = "It") -> list[str]:
    """The settings in force, if there are any, as the flags that give them."""
    own = recorded.get("descriptor", {}).get("settings", {})
    settings = {name: own[name] for name in _DESCRIPTOR_FLAGS if name in own} | recorded["sampling"]
    # A model's own cap on the rate is lenient, so no flag gives the same.
    hidden = ("levels", "lenient", "fps") if settings.get("lenient") else ("levels",)
    flags = [_as_flag(name, value) for name, value in settings.items() if value and name not in hidden]
    return [f"{subject} ran with {' '.join(flags)}"] if flags else []


def _as_flag(name: str, value: Any) -> str:
    flag = "--" + name.replace("_", "-")
    if value is True:
        return flag
    if not isinstance(value, list | tuple):
        return f"{flag} {value:g}" if isinstance(value, float) else f"{flag} {value}"
    separator = {"frames": ":", "scales": ","}.get(name, "x")
    parts = ["" if part is None else str(part) for part in (value[::-1] if name == "resize" else value)]
    return f"{flag} {separator.join(parts)}"


def work_done(data: dict[str, Any]) -> str:
    """Such as `3 read, 27 reused, 2 others kept`."""
    others = [f"{count(data[name], 'other')} {name}" for name in ("kept", "pruned") if data.get(name)]
    return ", ".join([f"{data['described']:,} read", f"{data['reused']:,} reused", *others])


def evaluation_lines(evaluation: Any) -> list[str]:
    from dtdask.core.typesetting import percent_range

    frame = evaluation.to_pandas()
    for metric in ("accuracy", "balanced_accuracy"):
        frame = frame.drop(columns=[f"{metric}_low", f"{metric}_high"])
        intervals = [percent_range(getattr(result, f"{metric}_interval")) for result in evaluation.results]
        frame.insert(frame.columns.get_loc(metric) + 1, f"{metric}_interval", intervals)
    frame = frame.dropna(axis=1, how="all")
    frame = frame if frame["unknown_rate"].any() else frame.drop(columns="unknown_rate")

    def cell(name: str, value: Any) -> str:
        if value is None or value != value:
            return ""
        if name in _RATES:
            return f"{100 * value:.1f}%"
        if name == "seconds_per_sample":
            return f"{1e6 * value:.0f}"
        return f"{value:g}" if isinstance(value, float) else str(value)

    first, settings = evaluation.results[0], evaluation.settings
    header = [_HEADINGS.get(name, name.replace("_", " ")) for name in frame]
    rows = ([cell(name, value) for name, value in row.items()] for row in frame.to_dict("records"))
    lines = [
        f"{len(first.classes)} classes, {first.tests:,} tests in {count(first.groups, 'group')}, "
        f"protocol {settings['protocol']}",
        *table(header, rows),
    ]
    if "same_cameras" in frame:
        lines.append("Same cameras is the balanced accuracy on other places and times of the training clips.")
    ran_with = {r.name if r.varied.keys() - {"test_frames"} else r.method: r.settings for r in evaluation.results}
    lines += [line for name, own in ran_with.items() for line in settings_lines(own, name)]
    if len(evaluation.results) == 1:
        return lines + evaluation.caveats
    comparison = evaluation.compare()
    return [*lines, "", *comparison.sentences, comparison.explanation, *comparison.notes]


def training_lines(model: Any, out: str) -> list[str]:
    training, sampling = model.training, model.sampling
    if right := training.get("examples_right"):
        before, after = (f"{100 * right[when]:.0f}%" for when in ("before", "after"))
        return [
            f"Added {count(training['samples'], 'sample')} to {training['from']}: {out}",
            f"Its classes are {_first_few(model.classes, 12)}.",
            f"Of these samples, {before} were answered rightly before, and {after} are now.",
        ]
    lines = [f"Trained {model.method} on {training['samples']:,} samples of {len(model.classes)} classes: {out}"]
    titles = {"same_cameras": "other places and times of the same cameras", "new_cameras": "held-out cameras"}
    for key, title in titles.items():
        if rates := model.training["scores"][key]:
            worst = sorted(rates["class_rates"].items(), key=lambda item: item[1])
            each = _first_few([f"{name} {100 * rate:.0f}%" for name, rate in worst], 6)
            lines.append(f"Balanced accuracy on {title}: {100 * rates['balanced_accuracy']:.1f}% ({each})")
        else:
            lines.append(f"Balanced accuracy on {title}: not measured")
    lines += settings_lines({"descriptor": model.descriptor.to_dict(), "sampling": sampling.to_dict()})
    scale = [f"{sampling.side} pixels along its longer side"] if sampling.side else []
    if sampling.fps:
        scale.append(f"at most {sampling.fps:g} frames a second")
    if scale:
        lines.append(f"The model brings all footage to {' and '.join(scale)}.")
    if expected := training["events"]:
        rows = (
            (name, f"{each['threshold']:g}", f"{100 * each['recall']:.0f}% of {count(each['files'], 'file')}",
             f"{each['false_per_hour']:.1f}, from {each['quiet_minutes']:.1f} quiet min")
            for name, each in expected.items()
        )  # fmt: skip
        lines += [
            "",
            "Events to expect on new cameras:",
            *table(["class", "threshold", "found", "false an hour"], rows),
        ]
    return lines


def labelling_lines(data: dict[str, Any], out: str) -> list[str]:
    found = f"{count(len(data['clips']), 'clip')} labelled, {count(sum(data['events'].values()), 'event')}"
    lines = [f"{shown(out)}: {found} ({work_done(data)})", *settings_lines(data["settings"])]
    if data["notified"]:
        lines.append(f"{count(data['notified'], 'event')} posted")
    return lines + (table(["class", "events"], data["events"].items()) if data["events"] else [])


def event_lines(events: Any, out: str | None) -> list[str]:
    """With a list of true events, each class's score, and then its curve where that changes."""

    def cells(score: dict[str, Any]) -> list[str]:
        numbers = [100 * score["recall"] if score["true"] else None, score["false_per_hour"], score["delay"]]
        recall, hourly, delay = ("" if number is None else f"{number:.1f}" for number in numbers)
        found = f"{score['found']} of {score['true']}"
        return [score["label"], f"{score['threshold']:g}", found, recall, str(score["false"]), hourly, delay]

    lines = [f"{shown(out)}: {count(len(events), 'event')}"] if out else []
    if "scores" in events.attrs:
        header = ["class", "threshold", "found", "recall, %", "false", "an hour", "delay, s"]
        curve = sorted(events.attrs["curve"], key=lambda point: point["label"])
        steps = itertools.groupby(curve, lambda point: (point["label"], point["found"], point["false"]))
        lines += [*table(header, map(cells, events.attrs["scores"])), "", "Against the threshold:"]
        lines += table(header, (cells(next(points)) for _, points in steps))
    return lines


def match_lines(matches: Any) -> list[str]:
    found = matches.table.itertuples()
    rows = ((m.path, m.label, f"{m.distance:.4f}", f"{m.start_time:.1f}", f"{m.stop_time:.1f}") for m in found)
    return table(["path", "label", "distance", "from, s", "to, s"], rows, text_columns=2)


def info_lines(summary: dict[str, Any]) -> list[str]:
    def spread(values: dict[str, float] | None) -> str:
        if values is None:
            return "unknown"
        form = "{least:g}" if values["least"] == values["most"] else "{least:g} to {most:g}, median {median:g}"
        return form.format(**values)

    clips, files = count(summary["clips"], "clip"), count(summary["files"], "file")
    sizes = [f"{size} ({count:,})" for size, count in summary["sizes"].items()]
    lines = [
        f"{summary['corpus']}: {clips} in {files}, {len(summary['skipped']):,} unreadable",
        f"sizes: {_first_few(sizes, 8) or 'unknown'}",
        f"frames: {spread(summary['frames'])}",
        f"frames a second: {spread(summary['frame_rates'])}",
    ]
    if "descriptor" in summary:
        lines.append(f"features: {summary['descriptor']['name']}, of {count(summary['samples'], 'sample')}")
    if cameras := summary.get("cameras"):
        rows = (
            (name, own["begin"][:19], own["end"][:19], f"{own['files']:,}", f"{own['hours']:,.2f}", size(own["bytes"]),
             f"{len(own['gaps']):,}", duration(sum(gap["seconds"] for gap in own["gaps"])))
            for name, own in cameras.items()
        )  # fmt: skip
        lines += ["", *table(["camera", "from", "to", "files", "hours", "size", "gaps", "missing"], rows, 3)]
    if summary["classes"]:
        lines += ["", *table(["class", "clips"], summary["classes"].items())]
    return lines + [f"note: {note}" for note in summary["notes"] if "cameras" not in summary]


def _first_few(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (", ..." if len(items) > most else "")
