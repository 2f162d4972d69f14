"""What `auto` stored in release 0.2.0 opens, whole, in every later one.

The folder was made in `/project`, so each test also shows that a user may move theirs. It is never
made again, and `expected.json` holds what that release answered.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest
from field_toys import QUIET, answer, listed
from toys import leaves

import shiftproof

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")

STORED = Path(__file__).parent / "release-0.2.0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
OPTIONS = QUIET | {"field": "field", "model": ["dino", "siglip"]}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def labels_in(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as rows:
        return {
            Path(row["path"]).name: row["label"] for row in csv.DictReader(rows) if row["label"]
        }


@pytest.mark.parametrize(
    ("folder", "tolerance"),
    # Processors round the products of the 8-bit model differently.
    [("result/model", 1e-3), ("result/previous/1/model", 1e-3), ("joined", 0.03)],
)
def test_a_model_gives_the_answers_that_it_gave(folder, tolerance):
    said = shiftproof.predict(folder, "new", device="cpu")
    assert {Path(x.path).name: [x.label, x.confidence, x.anomaly] for x in said} == {
        name: pytest.approx(row, abs=tolerance) for name, row in EXPECTED["models"][folder].items()
    }


def test_the_report_is_written_again_with_every_figure():
    before = leaves(json.loads(Path("result/results.json").read_text()))
    Path("result/report.html").unlink()
    now = leaves(shiftproof.write_report("result"))
    assert len(before) > 100
    assert {key: now[key] for key in before} == pytest.approx(before, abs=1e-4)
    assert "14 field labels" in Path("result/report.html").read_text("utf-8")


def test_the_folder_takes_more_labels_and_keeps_its_own_and_its_order():
    kept = labels_in("result/labels.csv")
    order = [Path(row["path"]).name for row in listed(Path("result"))]
    answer(Path("result"), EXPECTED["truth"], Path("more.csv"), range(len(order) - 3, len(order)))
    shiftproof.auto("photos", labels="more.csv", out="result", **OPTIONS)
    assert len(kept) == 14
    assert labels_in("result/labels.csv") == kept | labels_in("more.csv")
    assert [Path(row["path"]).name for row in listed(Path("result"))][:5] == order[:5]
    assert shiftproof.load("result/previous/2/model")


@pytest.mark.parametrize("file", ["my-labels.csv", "result/labels.csv"])
def test_a_labels_file_serves_a_new_folder(file):
    shiftproof.auto("photos", labels=file, out="again", **OPTIONS)
    assert labels_in("again/labels.csv") == labels_in(file)
