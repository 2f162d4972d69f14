"""What a release stored opens, whole, in every later one.

The folders beside this file are never made again: users have their like. A new format gets a new
folder. `expected.json` holds what the release that wrote them went on to compute.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
import toys
from safetensors.torch import load_file
from toys import leaves

import shiftproof

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
OPTIONS = toys.QUICK | {"model": toys.tiny_cnn}
STUDY = OPTIONS | {
    "methods": "erm,anchor+useful,forde:members=2",
    "seeds": 1,
    "shift": {"night": "night.npz"},
    "corruptions": "none",
    "out": "study",
}
TRAINING = OPTIONS | {"method": "groupdro+ema", "out": "stopped"}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def answer(folder):
    said = shiftproof.load(folder, toys.tiny_cnn).assess(torch.linspace(0, 1, 192).view(1, 3, 8, 8))
    return [*said.log_probabilities[0].tolist(), float(said.abstain)]


@pytest.mark.parametrize("folder", EXPECTED["models"])
def test_a_model_gives_the_answer_that_it_gave(folder):
    assert answer(folder) == pytest.approx(EXPECTED["models"][folder], abs=1e-3)


def test_a_study_gives_every_figure_that_it_gave():
    before = leaves(json.loads(Path("study/results.json").read_text())["runs"])
    now = leaves(shiftproof.write_report("study")["runs"])
    # The guess at the accuracy without labels is withdrawn, as the changelog says.
    before = {k: x for k, x in before.items() if not re.search("estimated_acc|right_above", str(k))}
    assert len(before) > 500
    assert {key: now[key] for key in before} == pytest.approx(before, abs=1e-4)
    assert "forde:members=2" in Path("study/report.html").read_text("utf-8")


def test_a_study_takes_another_method_and_trains_only_that(steps):
    results = shiftproof.compare("train.npz", **STUDY | {"methods": STUDY["methods"] + ",smooth"})
    assert [run["method"] for run in results["runs"]] == [*STUDY["methods"].split(","), "smooth"]
    assert len(steps) == results["runs"][-1]["steps"]


def test_a_stopped_run_goes_on_from_its_checkpoint(steps):
    (file,) = Path("stopped").glob("checkpoints/*/fit.safetensors")
    done = int(load_file(file)["log/steps"])
    model = shiftproof.train("train.npz", **TRAINING)
    assert steps[0] == done > 0
    assert answer(model) == pytest.approx(EXPECTED["unbroken"], abs=1e-3)
