"""What release 0.3.0 was the first to store opens, whole, in every later one.

`result` has a trained member, patches, a cost, a renamed class, and the labels of a field that is
gone. It was made in `/project`, and is never made again. `expected.json` holds its answers.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest
from field_toys import QUIET, next_labels
from toys import leaves

import shiftproof

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")

STORED = Path(__file__).parent / "release-0.3.0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
OPTIONS = QUIET | {"field": "april", "model": "dino", "cost": {"dented": 3}, "budget": 11}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def labels_kept():
    with Path("result/labels.csv").open(encoding="utf-8-sig", newline="") as rows:
        return {(Path(x["path"]).name, x["label"], x["purpose"]) for x in csv.DictReader(rows)}


@pytest.mark.parametrize("model", EXPECTED["models"])
def test_a_model_gives_the_answers_that_it_gave(model):
    said = shiftproof.predict(model, "new", device="cpu")
    assert {Path(x.path).name: [x.label, x.confidence, x.anomaly] for x in said} == {
        name: pytest.approx(row, abs=1e-3) for name, row in EXPECTED["models"][model].items()
    }


def test_the_report_is_written_again_with_every_figure():
    before = leaves(json.loads(Path("result/results.json").read_text()))
    Path("result/report.html").unlink()
    now = leaves(shiftproof.write_report("result"))
    assert len(before) > 100
    assert {key: now[key] for key in before} == pytest.approx(before, abs=1e-4)
    assert "dented" in Path("result/report.html").read_text("utf-8")


def test_the_folder_goes_on_with_its_labels_its_networks_and_its_history(monkeypatch):
    monkeypatch.delattr("shiftproof.field.members.recipe.train")
    monkeypatch.setattr("shiftproof.field.members.loader._seconds", lambda *_: 1e-5)  # if busy
    kept, more = labels_kept(), next_labels(Path("result"), EXPECTED["truth"], 2)
    results = shiftproof.auto("photos", labels=more, out="result", **OPTIONS)
    assert kept < labels_kept()
    assert [results["field"][key] for key in ("measured", "earlier_labels")] == [16, 12]
    assert results["classes"] == ["dented", "good"]
    assert [x["reads"] for x in results["auto"]["backbones"]] == ["pooled", "patches", "logits"]
    assert [x["labels"] for x in results["history"]] == [0, 12, 0, 14, 16]
