"""Where a table or an export goes: links, pipes, full disks, other locales and other writers."""

import csv
import errno
import io
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import shiftproof
from shiftproof import InputError, InputWarning, Prediction
from shiftproof.cli.app import main
from shiftproof.cli.prediction_table import _cell, write_predictions
from shiftproof.core.progress import Progress

STORED = Path(__file__).parents[1] / "released/format-1"
TABLE = (
    "path,label,confidence,abstain,reason,anomaly,candidates,model\nкот.png,猫,0.5,false,,,,\n"
).encode()
ROW = Prediction("кот.png", "猫", 0.5, abstain=False)
on_unix = pytest.mark.skipif(os.name == "nt", reason="Needs links and pipes.")


def write(out, rows=(ROW,)):
    write_predictions(rows, out, Progress(visible=False))


def run(monkeypatch, stdout, *words):
    monkeypatch.setattr(shiftproof, "iter_predictions", lambda *_, **__: [ROW])
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(sys, "argv", ["shiftproof", *words])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


@on_unix
def test_a_link_stays_a_link(tmp_path):
    link, target = tmp_path / "latest.csv", tmp_path / "days/monday.csv"
    link.symlink_to("days/monday.csv")
    for _ in "before the target is there", "and after":
        write(link)
        assert (link.is_symlink(), target.read_bytes()) == (True, TABLE)
    assert list(target.parent.iterdir()) == [target]
    target.write_text("a thesis")
    with pytest.raises(InputError, match="other work"):
        write(link)
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    with pytest.raises(InputError, match="Repair the link"):
        write(tmp_path / "loop.csv")


@on_unix
@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_named_pipe_is_written_through(tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    (tmp_path / "link").symlink_to(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / name)
        assert (reader.read(), pipe.is_fifo()) == (TABLE, True)


def test_a_second_writer_is_refused_and_the_first_file_is_whole(tmp_path):
    def rows():
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="another command"):
            pool.submit(write, tmp_path / "p.csv", [Prediction("other.png")] * 9).result()
        yield ROW

    write(tmp_path / "p.csv", rows())
    assert toys.snapshot(tmp_path) == {Path("p.csv"): TABLE}


def test_a_name_may_be_as_long_as_the_file_system_allows(tmp_path):
    write(longest := tmp_path / ("p" * 251 + ".csv"))
    assert longest.read_bytes() == TABLE
    with pytest.raises(InputError, match="shorter name"):
        write(tmp_path / ("p" * 252 + ".csv"))


@pytest.mark.parametrize("locale", ["ascii", "cp1252", "cp949"])
def test_redirected_predictions_are_utf_8_in_any_locale(monkeypatch, locale):
    stdout = io.TextIOWrapper(io.BytesIO(), locale, newline="")
    assert run(monkeypatch, stdout, "predict", "model", "photos") == 0
    assert stdout.buffer.getvalue() == TABLE


@pytest.mark.parametrize("words", [("predict", "model", "photos"), ("--version",)])
def test_a_full_disk_behind_standard_output_gets_a_message(monkeypatch, capsys, words):
    class Full(io.RawIOBase):
        def writable(self):
            return True

        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    stdout = io.TextIOWrapper(io.BufferedWriter(Full()))
    assert run(monkeypatch, stdout, *words) == 2
    assert capsys.readouterr().err.startswith("Error: The output: cannot be written (No space")
    assert stdout.closed  # So Python does not flush it again as it exits.


@given(st.lists(st.text('ab|"\\, \n', min_size=1).map("x{}".format) | st.just('"q"'), min_size=1))
def test_the_candidates_can_be_told_apart(names):
    assert next(csv.reader([_cell(tuple(names))], delimiter="|")) == names


def test_ordinary_candidates_are_not_quoted():
    assert _cell(("cat", '5" nail', "a\\b", "a|b")) == 'cat|5" nail|a\\b|"a|b"'


@on_unix
@pytest.mark.slow
def test_an_export_goes_through_a_link_and_never_replaces_another_models(tmp_path):
    (link := tmp_path / "live.pt2").symlink_to(target := tmp_path / "v1.pt2")
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        for _ in range(2):
            shiftproof.export(STORED / "study/runs/erm/seed-0/model", out=link, build=toys.tiny_cnn)
    first = target.read_bytes()
    with pytest.raises(InputError, match="export of another model"):
        shiftproof.export(STORED / "anchored", out=link, build=toys.tiny_cnn)
    assert link.is_symlink()
    assert target.read_bytes() == first
