"""The tutorial, as it is written, with the real backbones."""

import json
import re
import shlex
from pathlib import Path

import pytest
from manual import ROOT
from typer.testing import CliRunner

from shiftproof.cli.app import app


@pytest.mark.slow
def test_the_deployed_file_is_as_accurate_as_the_report_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    page, names = (ROOT / "docs/tutorial.md").read_text("utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            assert (
                not CliRunner().invoke(app, shlex.split(code)[1:], catch_exceptions=False).exit_code
            )
    field = json.loads(Path("result/results.json").read_text("utf-8"))["field"]
    assert field["labels"] == 50
    assert names["accuracy"] > 0.7
    assert field["low"] <= names["accuracy"] <= field["high"]
