"""The page as Chromium shows it."""

import os
import shutil
from dataclasses import dataclass
from statistics import fmean

import pytest
from playwright.sync_api import Page, sync_playwright
from report.sample_results import sample_evaluation, sample_results

from shiftproof.corruptions.catalogue import NAMES
from shiftproof.report.page import SECTIONS, render

pytestmark = pytest.mark.slow

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
AWKWARD = ["<b>x</b>", "$a$", "_x", "=1+1", "猫と犬", '"><img src=x>', "{{ 7*7 }}"]
LONG_SPEC = "anchor:mask=0.1+sam:rho=0.05+useful:epochs=40+mixup:alpha=0.2+ensemble:members=8"
STUDIES = {
    "typical": sample_results,
    "evaluation": lambda folder: sample_evaluation(folder, sets=["shift/night"]),
    "awkward": lambda folder: sample_results(
        folder,
        methods=["erm", LONG_SPEC, *AWKWARD[:6]],
        classes=[*AWKWARD, "w" * 120],
        sets=["test", "shift/<b>x</b>", "corrupted", "anomaly/" + "w" * 120],
        seeds=2,
        corruptions=NAMES,
        severities=[1, 2, 3, 4, 5],
    ),
}


@dataclass
class LoadedModel:
    results: dict
    page: Page
    requests: list
    complaints: list

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_text_contents()]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if "CI" in os.environ else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    return {name: _open(browser, tmp_path_factory.mktemp(name), name) for name in STUDIES}


def _open(browser, folder, name):
    opened = LoadedModel(STUDIES[name](folder), browser.new_page(), [], [])
    path = folder / "report.html"
    path.write_text(render(opened.results, folder), encoding="utf-8")
    shutil.rmtree(folder / "pictures")
    opened.page.on("request", lambda request: opened.requests.append(request.url))
    opened.page.on("console", lambda message: opened.complaints.append(message.text))
    opened.page.on("pageerror", lambda error: opened.complaints.append(error))
    opened.page.goto(path.as_uri())
    return opened


@pytest.fixture(params=STUDIES)
def report(request, reports):
    return reports[request.param]


@pytest.fixture
def typical(reports):
    return reports["typical"]


def test_the_verdict_comes_first(report):
    report.page.set_viewport_size({"width": 375, "height": 667})
    reason = report.results["recommendation"]["reason"]
    shifted = "".join(report.page.locator(".shifted").all_inner_texts())
    assert report.page.inner_text("main").removeprefix(shifted).lstrip().startswith(reason)
    box = report.page.locator("h1").bounding_box()
    assert box["y"] + box["height"] < 667


def test_only_a_clear_verdict_is_called_proven(reports):
    badges = {name: report.texts(".proof .badge") for name, report in reports.items()}
    assert badges == {
        "typical": ["Proven"],
        "awkward": ["Not proven"],
        "evaluation": ["No comparison"],
    }


def test_the_page_stands_alone(report):
    assert [url for url in report.requests if not url.startswith("data:")] == [report.page.url]
    assert report.complaints == []
    assert report.page.locator("script").count() == 0


def test_every_picture_decodes_and_is_described(report):
    pictures = report.page.evaluate(
        "Promise.all([...document.images].map(i => i.decode().then(() => [i.naturalWidth, i.alt])))"
    )
    assert len(pictures) >= 12
    assert all(width == 32 and alt for width, alt in pictures)
    assert report.page.locator("svg:not([role=img][aria-label])").count() == 0


def test_ids_are_unique_and_every_reference_resolves(report):
    ids = report.page.eval_on_selector_all("[id]", "all => all.map(e => e.id)")
    references = report.page.eval_on_selector_all(
        "[href^='#'], [clip-path]",
        "all => all.map(e => e.getAttribute('href') ?? e.getAttribute('clip-path').slice(4, -1))",
    )
    assert len(ids) == len(set(ids))
    assert references
    assert {reference[1:] for reference in references} <= set(ids)


@pytest.mark.parametrize("width", [320, 375, 900])
def test_the_page_never_scrolls_sideways(report, width):
    report.page.set_viewport_size({"width": width, "height": 667})
    assert report.page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text(reports):
    report = reports["awkward"]
    assert set(AWKWARD) <= set(report.texts("#classes tbody th"))
    assert set(AWKWARD) <= set(report.texts("#confusion tbody th"))
    assert set(AWKWARD[:6]) <= set(report.texts("#gains svg text"))
    assert "Shift: <b>x</b>" in report.texts("#breakdown h3")
    assert "x" not in report.texts("b")


def test_the_sections_are_in_order(typical):
    titles = [section.title for section in SECTIONS[1:] if section.name != "members"]
    assert typical.texts("h2") == titles  # The sample has no ensemble.


def test_gains_and_costs_equal_the_input(typical):
    assert typical.texts("#gains tbody tr:nth-child(2) td") == [
        "66.0% 3 seeds",
        "+6.0 +3.5 to +8.5",
        "87.6% −0.4 points",
        "66.6 s 1.04×",
        "0.42 ms an image",
        "1.2 MB 288,746 weights",
    ]
    assert typical.texts("#gains .badge") == ["Baseline", "Helps", "Recommended", "Hurts"]
    assert typical.texts("#gains .finding") == ["anchor helps. augmix hurts."]


def test_each_sets_figures_equal_the_input(typical):
    for name, metric in [("shift/night", "accuracy"), ("anomaly/other", "auroc")]:
        figures = [method["sets"][name][metric] for method in typical.results["methods"]]
        assert typical.texts(f"#breakdown [data-set='{name}'] td:nth-child(2)") == [
            f"{figure['mean']:.1%} ± {100 * figure['std']:.1f}" for figure in figures
        ]


def test_the_heat_maps_equal_the_input(typical):
    def fog(method, severity):
        runs = [run for run in typical.results["runs"] if run["method"] == method]
        return fmean(run["sets"]["corrupted"]["cells"]["fog"][severity]["accuracy"] for run in runs)

    row = "tr:has(th:text-is('fog')) td"
    assert typical.texts(f".samples {row}") == [f"{fog('erm', s):.1%}" for s in "135"]
    assert typical.texts(f".differences {row}") == [
        f"{100 * (fog(rival, s) - fog('erm', s)):+.1f}".replace("-", "−")
        for rival in ("anchor", "augmix")
        for s in "135"
    ]


def test_an_absent_class_has_no_figure(typical):
    assert typical.texts("#classes tr:has(th:text-is('truck')) td")[1] == "no images"


def test_confusion_and_mistakes_are_the_recommended_models(typical):
    model = typical.results["recommendation"]["model"]
    (measured,) = [run["sets"]["test"] for run in typical.results["runs"] if run["model"] == model]
    expected = [""] * 100
    for true, predicted, n in measured["confusion"]:
        expected[10 * true + predicted] = f"{100 * (n / measured['per_class'][true]['n']):.0f}"
    assert typical.texts("#confusion [data-set=test] tbody td") == expected
    names = typical.texts("#mistakes figcaption small:last-child")
    assert names[:12] == [mistake["name"] for mistake in measured["mistakes"]]


def test_on_a_phone_no_column_is_off_the_screen_and_no_name_is_squeezed(typical):
    typical.page.set_viewport_size({"width": 375, "height": 667})
    hidden = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.ariaLabel)"
    assert typical.page.eval_on_selector_all(".scroll", hidden) == []
    widths = "all => all.map(e => e.getBoundingClientRect().width)"
    assert (
        min(typical.page.eval_on_selector_all("table:not(.heat, [data-merging]) tbody th", widths))
        >= 80
    )
