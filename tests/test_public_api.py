"""The command line, the Python functions and `--config` take the same options."""

import inspect

import pytest

import shiftproof
from shiftproof.cli.app import app
from shiftproof.cli.config import read_config
from shiftproof.core.errors import InputError

COMMANDS = {each.callback.__name__: each.callback for each in app.registered_commands}
FUNCTIONS = {"corrupt": "corrupt_folder", "report": "write_report", "methods": "list_methods"}


def test_the_app_takes_the_options_of_auto():
    auto, live = (set(inspect.signature(COMMANDS[x]).parameters) for x in ("auto", "app"))
    assert auto - live == set()


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"app"}))
def test_a_command_and_its_function_have_the_same_names(name):
    typed = set(inspect.signature(COMMANDS[name]).parameters) - {"quiet", "config", "as_json"}
    function = getattr(shiftproof, FUNCTIONS.get(name, name))
    taken = set(inspect.signature(function).parameters) - {"progress", "build"}
    only_typed = {"predict": {"out"}, "reproduce": {"minutes"}}
    assert typed == taken | only_typed.get(name, set())


@pytest.mark.parametrize("name", ["compare", "train"])
def test_a_config_file_takes_every_option(name, tmp_path):
    options = inspect.signature(COMMANDS[name]).parameters
    for option in options.keys() - {"data", "out", "config", "quiet"}:
        (tmp_path / "a.toml").write_text(f"{option} = 1999-01-01")
        with pytest.raises(InputError, match=f"{option} must be"):
            read_config(tmp_path / "a.toml", options)
