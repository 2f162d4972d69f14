"""`reproduce --minutes`, with a stand-in for the program that it starts."""

import json
import sys

import pytest
from devices.simulated import simulated

from shiftproof.api.reproduce import CLAIMS, MAIN
from shiftproof.cli.app import main
from shiftproof.cli.commands import reproduce

STAND_IN = """
import json, pathlib, sys, time
name, words = sys.argv[2], sys.argv[3:]
with open("calls", "a") as calls:
    print(json.dumps([name, words]), file=calls)
if pathlib.Path(f"{name}.slow").exists():
    time.sleep(600)
if pathlib.Path(f"{name}.broken").exists():
    sys.exit(2)
folder = pathlib.Path("shiftproof-claims", f"{name}-gpu")
folder.mkdir(parents=True)
(folder / "result.json").write_text(json.dumps({"format": 1, "complete": True}))
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Gives the exit status, and the claims that were started, with their options."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reproduce, "PROGRAM", (sys.executable, "-I", "-S", "-c", STAND_IN))

    def run(*words):
        (tmp_path / "calls").write_text("")
        monkeypatch.setattr(sys, "argv", ["shiftproof", "reproduce", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, dict(map(json.loads, (tmp_path / "calls").read_text().splitlines()))

    return run


def test_the_main_claims_are_those_with_a_gpu_scale():
    assert set(MAIN) == {name for name, claim in CLAIMS.items() if claim.gpu}


@pytest.mark.slow
def test_it_stops_when_the_time_is_up_and_goes_on_from_there(command, tmp_path, capsys):
    (slow := tmp_path / f"{MAIN[1]}.slow").touch()
    status, started = command("--minutes", "0.1", "--device", "cpu")
    assert (status, tuple(started)) == (0, MAIN[:2])
    assert f"go on with {MAIN[1]}" in " ".join(capsys.readouterr().out.split())
    slow.unlink()
    assert tuple(command("--minutes", "5", "--device", "cpu")[1]) == MAIN[1:]
    assert command("--minutes", "5", "--device", "cpu") == (0, {})


def test_a_gpu_takes_three_runs_at_once_and_a_failure_stops_no_other_claim(command, tmp_path):
    (tmp_path / f"{MAIN[0]}.broken").touch()
    with simulated("cuda"):
        status, started = command("--minutes", "5")
    assert (status, tuple(started)) == (2, MAIN)
    assert started[MAIN[0]] == ["--scale", "gpu", "--workers", "3"]


def test_a_named_claim_keeps_its_options(command):
    assert command("useful-toy", "--minutes", "5", "--quiet") == (0, {"useful-toy": ["--quiet"]})


@pytest.mark.parametrize(
    ("words", "message"),
    [(["0"], "above 0"), (["5", "--scale", "paper"], "Drop --scale"), (["5"], "finds no GPU")],
)
def test_what_cannot_be_meant_is_refused(words, message, command, monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    assert command("--minutes", *words) == (2, {})
    assert message in capsys.readouterr().err
