"""The page as text: what it holds for each shape of study."""

import base64
import copy
import io
import re
from html import unescape

import matplotlib
import numpy as np
import pytest
from PIL import Image
from report.sample_results import sample_evaluation, sample_results

from shiftproof.report import shades, wording
from shiftproof.report.page import SECTIONS, render
from shiftproof.report.pictures import embed
from shiftproof.report.results import Method
from shiftproof.report.sections.reliability import pooled_bins

EVERY_SECTION = [section.name for section in SECTIONS if section.name != "members"]  # No ensemble.


def section_names(page):
    return re.findall(r'<section id="(\w+)"', page)


def text_of(page, section):
    markup = re.search(rf'<section id="{section}".*?</section>', page, re.DOTALL)[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", "", markup)).split())


def small(folder, **options):
    return sample_results(folder, **{"sets": ["test"], "methods": ["erm", "anchor"], **options})


@pytest.mark.parametrize(
    ("sample", "options", "absent"),
    [
        (sample_evaluation, {}, {"gains", "curves", "pace", "sharpness", "merging"}),
        (
            sample_evaluation,
            {"sets": ["anomaly/other"]},
            set(EVERY_SECTION) - {"verdict", "breakdown", "figures", "setup"},
        ),
        (
            sample_evaluation,
            {"sets": ["corrupted"]},
            {"gains", "curves", "mistakes", "pace", "sharpness", "field", "merging"},
        ),
        (small, {"sets": ["shift/night"], "classes": ["cat", "dog"]}, {"corruptions"}),
        (small, {"methods": ["erm"]}, {"gains", "corruptions", "field", "merging"}),
    ],
)
def test_sections_with_nothing_to_show_are_left_out(tmp_path, sample, options, absent):
    page = render(sample(tmp_path, **options), tmp_path)
    assert section_names(page) == [name for name in EVERY_SECTION if name not in absent]
    assert not re.search(r"\b(None|nan)\b", " ".join(text_of(page, s) for s in section_names(page)))


def test_one_seed_proves_nothing(tmp_path):
    page = render(small(tmp_path, seeds=1), tmp_path)
    assert "Not proven" in text_of(page, "verdict")
    assert "There are no intervals" in text_of(page, "gains")
    assert "±" not in text_of(page, "breakdown")


def test_the_verdict_carries_every_caveat_once(tmp_path):
    results = sample_results(tmp_path, sets=["test"])
    results["failed_runs"] = [{"method": "sam", "seed": 1, "cause": "the loss diverged"}]
    results["verdict"]["notes"].append("augmix hurts: it scores 5.0 points below erm.")
    verdict = text_of(render(results, tmp_path), "verdict")
    for part in (
        results["recommendation"]["model"],
        results["warnings"][0],
        results["verdict"]["notes"][0],
        "5.0 points below",
        "sam, seed 1: the loss diverged",
        "augmix was not compared with erm:epochs=28",
        "--controls",
    ):
        assert verdict.count(part) == 1, part


def without_figures(value, keep):
    if isinstance(value, dict):
        whole = ("merging", "risk_by_coverage", "promises")  # These are complete, or absent.
        return {
            key: type(inner)() if key in whole else without_figures(inner, keep)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [without_figures(inner, keep) for inner in value]
    return None if isinstance(value, float) and not keep() else value


@pytest.mark.parametrize("share", [0.0, 0.6])
def test_any_figure_may_be_null(tmp_path, share):
    rng = np.random.default_rng(0)
    results = without_figures(sample_results(tmp_path), lambda: rng.random() < share)
    page = render(results, tmp_path)
    text = " ".join(text_of(page, name) for name in section_names(page))
    assert not re.search(r"\b(None|nan)\b", text)
    assert share or not re.search(r"\d\.\d%", text.replace(results["recommendation"]["reason"], ""))


def test_many_classes_are_capped_and_the_page_says_so(tmp_path):
    results = small(tmp_path, classes=[f"class {i}" for i in range(1000)], seeds=1)
    results["runs"][-1]["sets"]["test"]["confusion"].append([999, 500, 70])
    page = render(results, tmp_path)
    assert "30 weakest of 1,000 classes" in text_of(page, "classes")
    assert "20 most confused of 1,000 classes" in text_of(page, "confusion")
    assert 'title="70 of 72"' in page
    assert len(page) < 300_000


def test_rendering_is_repeatable_and_changes_nothing(tmp_path):
    results = small(tmp_path)
    untouched, first = copy.deepcopy(results), render(results, tmp_path)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        settings = matplotlib.rcParams.copy()
        assert render(results, tmp_path) == first
        assert dict.items(matplotlib.rcParams) == dict.items(settings)
    assert results == untouched


def test_names_that_xml_or_utf8_cannot_hold_still_give_a_page(tmp_path):
    page = render(small(tmp_path, methods=["erm", "a\x01b\udcff"]), tmp_path)
    assert b">a b </text>" in page.encode()


def test_only_readable_pictures_inside_the_folder_are_embedded(tmp_path):
    folder = tmp_path / "study"
    folder.mkdir()
    for path in (folder / "in.png", tmp_path / "out.png"):
        Image.new("L", (28, 28), 77).save(path)
    (folder / "link.png").symlink_to(tmp_path / "out.png")
    (folder / "loop.png").symlink_to(folder / "loop.png")
    (folder / "cut.png").write_bytes((folder / "in.png").read_bytes()[:45])

    picture = embed(folder, "in.png")
    decoded = Image.open(io.BytesIO(base64.b64decode(picture.uri.partition(",")[2])))
    assert picture.crisp
    assert np.array_equal(decoded, np.full((28, 28), 77))
    outside = ("../out.png", str(tmp_path / "out.png"), "link.png")
    for path in (*outside, "loop.png", "cut.png", "gone.png", ".", "a\0b", None):
        assert embed(folder, path) is None, path


def test_a_mistake_keeps_its_caption_when_its_picture_is_gone(tmp_path):
    results = small(tmp_path)
    page = render(results, tmp_path / "elsewhere")
    assert "<img" not in page
    assert results["runs"][-1]["sets"]["test"]["mistakes"][0]["name"] in text_of(page, "mistakes")


def test_the_largest_pictures_keep_the_page_small(tmp_path):
    results = sample_evaluation(tmp_path, side=128)
    noise = np.random.default_rng(0).normal(128, 30, (128, 128, 3)).clip(0, 255)
    Image.fromarray(noise.astype(np.uint8)).save(tmp_path / "pictures/sample.png")
    assert len(render(results, tmp_path)) < 1_500_000


def test_seeds_are_pooled_by_their_counts():
    runs = [
        {"sets": {"test": {"reliability": [{"low": 0.8, "n": n, "confidence": c, "accuracy": a}]}}}
        for n, c, a in [(1, 0.81, 1.0), (3, 0.85, 0.0)]
    ]
    (pooled,) = pooled_bins(Method("erm", 0, {}, runs), "test")
    assert (pooled.n, pooled.confidence, pooled.accuracy) == pytest.approx((4, 0.84, 0.25))


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (wording.percent, 0.0, "0.0%"),
        (wording.percent, None, "–"),
        (wording.signed, -0.0312, "−3.1"),
        (wording.whole, 0.004, "<1"),
        (wording.whole, 0.996, ">99"),
        (wording.duration, 0.00042, "0.42 ms"),
        (wording.duration, 150, "2.5 min"),
        (wording.duration, 9000, "2.5 h"),
        (wording.file_size, 44_700_000, "44.7 MB"),
    ],
)
def test_figures_are_written_as_worked_by_hand(write, value, text):
    assert write(value) == text


def test_text_on_every_shade_meets_the_contrast_guideline():
    for value in np.linspace(-1, 1, 101):
        background, text = re.findall(r"#(\w+)", shades.change(value, 1))
        linear = [((c / 255 + 0.055) / 1.055) ** 2.4 for c in bytes.fromhex(background)]
        light = np.dot(linear, [0.2126, 0.7152, 0.0722]) + 0.05
        assert (light / 0.05 if text == "000" else 1.05 / light) >= 4.5
