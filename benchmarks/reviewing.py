"""How long the page's server takes to answer, on a folder of many events and on a large video."""

import itertools

import av
import pandas as pd

import dtdask as dt
from benchmarks import footage
from benchmarks.measure import faster, fresh, seconds, slower
from dtdask.app.drawing import Drawing
from dtdask.app.footage import Footage, videos_of
from dtdask.app.labelled import Labelled
from dtdask.app.regions import Regions
from dtdask.app.reviewing import Reviewing
from tests.support.cameras import NAMES, fire_model, record, scene


def many_events(count=100_000):
    """One real event, repeated on twenty cameras over ten weeks."""
    record((videos := fresh("video")) / "gate", scene(4, (0, 4)))
    dt.label(fire_model(), videos, out := fresh("labels"), names=NAMES)
    begins = pd.date_range("2026-06-01", periods=count, freq="min").strftime("%Y-%m-%dT%H:%M:%S.000+00:00")
    events = pd.read_csv(out / "events.csv").iloc[[0] * count]
    events = events.assign(id=range(count), begin=begins, camera=[f"cam{number % 20}" for number in range(count)])
    events.to_csv(out / "events.csv", index=False)
    labelled, regions = Labelled(str(out), None), Regions(str(fresh("regions.csv")), None)
    pictures = Footage(labelled.videos)
    review = Reviewing(labelled, pictures, regions, Drawing(pictures, regions))
    reading = seconds(lambda: pd.read_csv(out / "events.csv"))
    slower("listing 100,000 events with their timeline, against pandas reading them", seconds(review.events), reading)


def stepping_back(last=49):
    video = footage.quiet_video("wetleaves", 1)
    pictures = Footage(videos_of(dt.open_corpus(video)))
    pictures.jpeg(0, last)
    frames = itertools.count(last - 1, -1)

    def from_the_keyframe():
        with av.open(str(video)) as container:
            list(itertools.islice(container.decode(video=0), last))

    ours = seconds(lambda: pictures.jpeg(0, next(frames)))
    faster("a step back at 1080p, against decoding from the keyframe", ours, seconds(from_the_keyframe))


PARTS = [many_events, stepping_back]
