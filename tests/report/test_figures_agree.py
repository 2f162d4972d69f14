"""A real study's page, in which each figure must agree with the others."""

import html
import re
from statistics import fmean

import numpy as np
import pytest
import toys

import shiftproof
from shiftproof.study.storage.folder import StudyFolder

pytestmark = [
    pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"),
    pytest.mark.usefixtures("_blank_charts"),
]


def section(study, name):
    page = (study / "report.html").read_text("utf-8")
    (inside,) = re.findall(rf'<section id="{name}".*?</section>', page, re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inside)).split())


def figure(pattern, text):
    return float(re.search(pattern.replace("#", r"([\d.]+)%"), text)[1])


def uneven(path, count, seed):
    x, y = toys.coloured(count, seed)
    kept = (y != 2) | (np.arange(count) % 15 == 2)
    np.savez(path, x=x[kept], y=y[kept], classes=toys.CLASSES)
    return path


@pytest.mark.parametrize("repeats", ["seeds", "folds"])
def test_the_top_agrees_with_the_tables(tmp_path, repeats):
    study, options = tmp_path / "study", toys.QUICK | {"model": toys.tiny_cnn, repeats: 3}
    if repeats == "seeds":
        options["test"] = uneven(tmp_path / "test.npz", 150, 1)
    data = uneven(tmp_path / "train.npz", 240, 0)
    shiftproof.compare(data, out=study, methods="erm", corruptions="none", **options)
    # The first run never finds red, and the others sometimes do.
    folder = StudyFolder(study)
    truth = folder.read_truth("test")[0]
    for run in folder.finished_runs("erm"):
        outputs, labels = run.read_outputs("test"), truth.labels[truth.tests(run.seed)]
        outputs["logits"][:] = outputs["logits"].new_tensor(np.eye(3)[labels % 2])
        outputs["logits"][0, np.flatnonzero(labels == 2)[: run.seed], 2] = 5
        run.write_outputs("test", outputs)
    if repeats == "seeds":
        for seed in (1, 2):
            (folder.run("erm", seed).model / "model.safetensors").unlink()
    shiftproof.write_report(study)

    top, classes = section(study, "verdict"), section(study, "classes")
    accuracy, balanced = figure("Test accuracy #", top), figure("Balanced accuracy #", top)
    assert figure(r"is right on # of the test images, and always", top) == accuracy
    assert figure("erm scores #", top) == figure("erm #", section(study, "breakdown")) == accuracy
    assert figure("the mean over the classes, is #", top) == balanced
    assert figure("Test images #", section(study, "figures")) == balanced
    recalls = [figure(f"{name} #", classes) for name in toys.CLASSES]
    assert fmean(recalls) == pytest.approx(balanced, abs=0.1)
    sizes = np.bincount(truth.labels)
    assert np.average(recalls, weights=sizes) == pytest.approx(accuracy, abs=0.1)
    assert figure(r"\(#\) for 'red'", top) == pytest.approx(100 - recalls[2], abs=0.5)
    if repeats == "seeds":
        assert top.startswith("The recommended model (seed 0) never predicts 'red'")
        assert figure("over its 3 seeds, erm is right on # of them", top) == recalls[2] == 10
    else:
        assert "never" not in top
