import re

import pytest
import toys

import shiftproof
from shiftproof.cli import tables
from shiftproof.report import page

pytestmark = [pytest.mark.filterwarnings("ignore::shiftproof.InputWarning"), pytest.mark.slow]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("headline")
    toys.write_npz(root / "train.npz", 90)
    toys.write_npz(root / "noisy.npz", 30, seed=1, noise=175)
    return root


@pytest.fixture(scope="module")
def results(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "SECTIONS", page.SECTIONS[:1])
        return shiftproof.compare(
            root / "train.npz",
            out=root / "study",
            model="tiny-cnn",
            methods="erm",
            seeds=2,
            shift={"noisy": root / "noisy.npz"},
            corrupted_images=3,
            **toys.QUICK,
        )


def words(study, section):
    html = (study / "report.html").read_text()
    (inside,) = re.findall(rf'<section id="{section}".*?</section>', html, re.DOTALL)
    return " ".join(re.sub("<[^>]*>", " ", inside).split())


def test_the_card_leads_with_the_shifted_accuracy_and_its_interval(root, results):
    (own,) = results["recommendation"]["shifted"]
    mean = results["methods"][0]["sets"]["shift/noisy"]["accuracy"]["mean"]
    assert own["low"] < mean <= own["high"]
    card = words(root / "study", "verdict")
    assert card.startswith(
        f"Accuracy on the shifted set “noisy” {mean:.1%} 95% interval {own['low']:.1%} to "
        f"{own['high']:.1%}, from 30 images"
    )
    assert "synthetic" not in card


@pytest.mark.usefixtures("_short_reports")
def test_a_verdict_on_corruptions_says_what_it_does_not_prove(root, results, capsys):
    tables.show_results(shiftproof.write_report(root / "study", goal="corrupted"), root)
    for text in (words(root / "study", "verdict"), capsys.readouterr().out):
        assert text.count("proves nothing about the field") == 1
    shiftproof.write_report(root / "study")


def test_no_headline_guesses_an_accuracy(root, results, tmp_path, capsys, monkeypatch):
    shown = [section for section in page.SECTIONS if section.name == "verdict"]
    monkeypatch.setattr(page, "SECTIONS", [*shown, page.Section("field", "", page.field.view)])
    found = shiftproof.evaluate(
        root / "study" / results["recommendation"]["model"],
        test=root / "train.npz",
        unlabelled={"night": root / "noisy.npz"},
        corruptions="none",
        out=tmp_path,
        progress=False,
    )
    assert not [key for key in found["runs"][0]["sets"]["shift/night"] if "accuracy" in key]
    tables.show_results(found, tmp_path)
    for text in (words(tmp_path, "verdict"), capsys.readouterr().out):
        assert "Its accuracy on “night” is not known" in text
        assert "estimate" not in text
    assert "nothing can tell its accuracy" in words(tmp_path, "field")
