"""The examples in the docstrings of the public names run, and print what they show."""

import doctest
import inspect
import re

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import dtdask as dt
from tests.support.media import texture, write_video

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def docstrings_with_examples():
    """The docstring of each public name, method and property that has an example, by its dotted name."""
    found = {}
    for name in dt.__all__:
        public = getattr(dt, name)
        found[name] = public.__doc__
        for owner in public.__mro__ if inspect.isclass(public) else ():
            if owner.__module__.startswith("dtdask."):
                for key, member in vars(owner).items():
                    if not key.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                        found[f"{owner.__name__}.{key}"] = member.__doc__
    return {name: text for name, text in found.items() if text and ">>>" in text}


EXAMPLES = docstrings_with_examples()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example(name, clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("camera.mp4", texture(48, 64, 96, colour=True))
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"dt": dt, "np": np}, name, None, None)
    report = []
    outcome = doctest.DocTestRunner(optionflags=FLAGS, verbose=False).run(example, out=report.append)
    assert not outcome.failed, "".join(report)
    assert outcome.attempted, "every line of the example is skipped"


def is_function_or_estimator(public):
    return inspect.isfunction(public) or (inspect.isclass(public) and issubclass(public, BaseEstimator))


@pytest.mark.parametrize("name", [name for name in dt.__all__ if is_function_or_estimator(getattr(dt, name))])
def test_every_parameter_is_documented_and_there_is_an_example(name):
    public = getattr(dt, name)
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(public.__doc__ or ""), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    entries = re.findall(r"^([\w*][\w*, ]*)(?::.*)?$", sections.get("Parameters", ""), re.MULTILINE)
    documented = {word for entry in entries for word in re.findall(r"\w+", entry)}
    assert documented == set(inspect.signature(public).parameters)
    assert ">>>" in sections.get("Examples", "")
    assert "Returns" in sections or inspect.isclass(public) or inspect.signature(public).return_annotation is None
