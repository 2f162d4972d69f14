"""What was released stays: every public name, argument, flag and setting."""

import inspect

import pytest

import shiftproof
from scripts import record_api
from shiftproof.cli.app import app
from shiftproof.cli.config import read_config
from shiftproof.core.errors import InputError

COMMANDS = {each.callback.__name__: each.callback for each in app.registered_commands}
FUNCTIONS = {"corrupt": "corrupt_folder", "report": "write_report", "methods": "list_methods"}


@pytest.fixture(scope="module")
def present():
    return record_api.present()


def test_nothing_that_was_released_is_gone_or_changed(present):
    broken = record_api.breaks(record_api.recorded(), present)
    assert not broken, "\n".join(["Users rely on these, so put them back as they were:", *broken])


def test_every_addition_is_recorded(present):
    added = record_api.missing(present, record_api.recorded())
    advice = "If these are to be supported for good, run `python scripts/record_api.py`:"
    assert not added, "\n".join([advice, *added])


def test_only_an_optional_addition_is_no_break():
    old = {"function f": ["a, position 1, required", "b=1, keyword"]}
    kept = old["function f"]
    more = {"function f": [*kept, "c=2, keyword"], "function g": ["a, position 1, required"]}
    assert record_api.breaks(old, more) == []
    assert record_api.missing(more, old) == ["function g", "function f: c=2, keyword"]
    assert record_api.breaks(old, {}) == ["function f"]
    assert record_api.breaks(old, {"function f": [kept[0], "b=2, keyword"]}) == [
        "function f: b=1, keyword"
    ]
    assert record_api.breaks(old, {"function f": [*kept, "c, keyword, required"]}) == [
        "new: function f: c, keyword, required"
    ]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_function_have_the_same_names(name):
    typed = set(inspect.signature(COMMANDS[name]).parameters) - {"quiet", "config", "as_json"}
    function = getattr(shiftproof, FUNCTIONS.get(name, name))
    taken = set(inspect.signature(function).parameters) - {"progress", "build"}
    assert typed == taken | ({"out"} if name == "predict" else set())


@pytest.mark.parametrize("name", ["compare", "train"])
def test_a_config_file_takes_every_option(name, tmp_path):
    options = inspect.signature(COMMANDS[name]).parameters
    for option in options.keys() - {"data", "out", "config", "quiet"}:
        (tmp_path / "a.toml").write_text(f"{option} = 1999-01-01")
        with pytest.raises(InputError, match=f"{option} must be"):
            read_config(tmp_path / "a.toml", options)
