"""What the field's summary and report say before the accuracy."""

import html

import pytest
import torch
from field_toys import QUIET, write_field
from hub_toys import save_vision_model
from toys import write_folders

import shiftproof
from shiftproof import InputWarning
from shiftproof.cli.field_summary import show_field
from shiftproof.field.labelling.answers import Answers
from shiftproof.field.results.rates import field_metrics
from shiftproof.models.abstention import Thresholds
from shiftproof.report.field.alarms import alarms

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")


def said_of(labels, guesses, classes=("ok", "defect"), **auto):
    rows = torch.arange(len(labels))
    said = Thresholds().assess(torch.eye(len(classes))[guesses].log_softmax(dim=1), rows * 0.0)
    field = field_metrics(said, Answers.of(torch.tensor(labels), rows, rows), classes, 1)
    return alarms({"field": field | {"images": len(rows), "read": len(rows)}, "auto": auto})


def test_a_class_that_is_never_predicted_comes_before_the_imbalance():
    first, second, _ = said_of([0] * 48 + [1] * 2, [0] * 50)
    assert first == "The model never predicts 'defect' in the field."
    assert "imbalanced: 'ok' has 96.0% of the 50" in second
    assert second.endswith(
        "'ok' on 96.0%. Its balanced accuracy, the mean over the classes, is 50.0%."
    )


def test_a_class_that_is_only_predicted_wrongly_is_named():
    assert "never finds 'defect'" in said_of([0] * 48 + [1] * 2, [1] + [0] * 49)[0]


def test_labels_of_one_class_are_named():
    assert "all 20 labels are 'ok'" in said_of([0] * 20 + [-1], [0] * 20 + [1])[0]


def test_a_rare_class_is_missed_without_labels_too():
    training = {"training_mix": [0.98, 0.02], "training_counts": [2500, 50]}
    assert said_of([-1] * 50, [0] * 50, **training) == [
        "The model never predicts 'defect' in the field."
    ]


def test_an_even_field_raises_no_alarm():
    assert said_of([0, 1] * 15, [0, 1] * 14 + [1, 0]) == []


def test_labels_that_are_uneven_by_luck_raise_no_alarm():
    labels = [kind for kind, count in enumerate([1, 8, 7, 6, 6, 6, 6, 5, 5]) for _ in range(count)]
    assert said_of(labels, [1, 0, *labels[2:]], "abcdefghi") == []


@pytest.mark.slow
@pytest.mark.usefixtures("_blank_charts")
def test_auto_names_imbalance_and_mends_its_model(tmp_path, capsys):
    data, out = write_folders(tmp_path / "train", 90, noise=100), tmp_path / "out"
    for file in sorted((data / "red").iterdir())[4:]:
        file.unlink()
    write_field(tmp_path / "field", 30)
    options = {"model": str(save_vision_model(tmp_path / "dino")), "out": out, **QUIET}
    for field in (None, tmp_path / "field"):
        show_field(shiftproof.auto(data, field=field, **options), out)
        page = html.unescape((out / "report.html").read_text("utf-8")).partition("<h1>")[0]
        for text in (page, capsys.readouterr().out):
            assert "'blue' has 46.9% of the 64 training images, and 'red' only 4" in text

    weights = out / "model" / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1])
    with pytest.warns(InputWarning, match="cut short. It cannot be used"):
        shiftproof.write_report(out)
    with pytest.warns(InputWarning, match="cut short. It was made again"):
        shiftproof.auto(data, field=field, **options)
    assert weights.read_bytes() == whole


@pytest.mark.slow
def test_auto_says_when_its_model_guesses(tmp_path):
    data = write_folders(tmp_path / "train", 180, keep=[0])
    (data / "other").mkdir()
    for file in sorted((data / "blue").iterdir())[::2]:
        file.rename(data / "other" / file.name)
    model = str(save_vision_model(tmp_path / "dino"))
    results = shiftproof.auto(data, model=model, out=tmp_path / "out", **QUIET)
    assert "no better than chance" in alarms(results)[-1]
