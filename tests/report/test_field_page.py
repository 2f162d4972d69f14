"""The field's page: its figures agree with each other, and it can be read and handed on."""

import html
import json
import re
from pathlib import Path

import pytest
from browsing import PHONE, chromium
from field_toys import FROZEN, QUIET, write_field
from hub_toys import save_vision_model
from PIL import Image
from report.field_results import (
    CAUGHT,
    COSTLY,
    GOOD,
    HALF_PASS,
    MANY,
    NO_LABELS,
    SOME_NEVER,
    field_results,
    with_comparison,
    with_history,
)
from toys import write_folders

import shiftproof
from shiftproof import InputWarning
from shiftproof.field.labelling.answers import JUNK
from shiftproof.report.field.page import render
from shiftproof.report.field.summary import summary_lines

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")

RELEASED = Path(__file__).parents[1] / "released/release-0.2.0/result"
PICTURE = {"name": "<i>one</i>.png", "picture": "one.png"}
DRIFT = {"differs": True, "in_what": "brightness", "false_alarms": 0.04, "compared": 60}
KINDS = {
    "good": lambda: with_history(field_results(GOOD | {(JUNK, 0): 3})),
    "rare": lambda: field_results(HALF_PASS, units=9),
    "costly": lambda: with_comparison(field_results(CAUGHT, aims=COSTLY), kept_old=False),
    "old kept": lambda: with_comparison(field_results(GOOD), kept_old=True),
    "unverified": lambda: with_history(field_results(NO_LABELS, unverified=True)),
    "81 classes": lambda: field_results(SOME_NEVER, MANY),
    "released": lambda: json.loads((RELEASED / "results.json").read_text()),
    "released, no labels": lambda: json.loads((RELEASED / "previous/1/results.json").read_text()),
}


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup.replace("<wbr>", ""))).split())


def part(page, mark, tag):
    """From the first `mark` to the end of its `tag`. Empty if there is none."""
    return page.partition(mark)[2].partition(f"</{tag}>")[0]


def rows_of(table):
    """The first number in each cell of each row that has cells."""
    rows = [re.findall(r"<td.*?</td>", row, re.DOTALL) for row in table.split("<tr")]
    return [[first_number(text_of(cell)) for cell in row] for row in rows if row]


def first_number(text):
    found = re.search(r"\d[\d,]*\.?\d*", text.replace("<1%", "0%"))
    return float(found[0].replace(",", "")) if found else 0


@pytest.fixture(scope="module", params=KINDS)
def shown(request, _blank_charts):
    results = KINDS[request.param]()
    return results, render(results, RELEASED)


def headline(page, figure):
    return first_number(text_of(part(page, f'data-figure="{figure}">', "div")))


def test_the_reasons_add_up_to_the_abstentions(shown):
    results, page = shown
    *reasons, total = [row[0] for row in rows_of(part(page, "data-reasons", "table"))] or [0]
    assert sum(reasons) == total == headline(page, "abstains")
    assert total == round(100 * results["field"]["abstention"]["rate"])


def test_the_members_add_up_to_the_model(shown):
    results, page = shown
    rows = rows_of(part(page, "data-members", "table"))
    assert len(rows) == sum(each["used"] for each in results["auto"]["backbones"])
    if "share" in results["auto"]["backbones"][0]:
        assert sum(row[1] for row in rows) == 100
    if (results.get("comparison") or {}).get("kept_old"):
        assert "which was turned down" in page
        assert {len(row) for row in rows} == {2}
    else:
        size = first_number(part(page, "data-size>", "span"))
        assert sum(row[-1] for row in rows) == pytest.approx(size)


def test_every_count_of_right_answers_gives_the_accuracy(shown):
    results, page = shown
    found = re.findall(r"It finds (\d+) of (\d+)", text_of(part(page, 'id="classes"', "section")))
    right, labels = (sum(int(each[at]) for each in found) for at in (0, 1))
    assert labels == results["field"]["measured"] == headline(page, "labels")
    assert headline(page, "accuracy") == round(100 * right / max(labels, 1))
    if (cells := rows_of(part(page, "heat matrix", "table"))[1:]) and len(cells) < 20:
        assert sum(map(sum, cells)) == labels
        assert sum(row[at] for at, row in enumerate(cells)) == right
    if units := rows_of(part(page, "data-parts", "table")):
        assert [sum(x) for x in zip(*units, strict=True)][1:] == [labels, right]
    if models := rows_of(part(page, 'id="comparison"', "table")):
        total, *misses = models[-2]
        assert (total, min(misses)) == (labels, labels - right)
    if caught := rows_of(part(page, 'id="decision"', "table")):
        assert caught == [[5, 38], [0, 100], [100, 0]]
        assert all(count in page for count in ("1 of 20", "30 of 80"))
        assert labels - right == 31


def test_the_page_holds_no_folder_above_the_data(shown):
    results, page = shown
    assert "secret" not in page
    if "secret" in results["command"]:
        assert "shiftproof auto photos --field march" in page


def test_the_terminal_s_command_has_its_whole_paths():
    lines = summary_lines(field_results(NO_LABELS), Path("r"))
    assert "auto /home/ann/secret/photos --field /home/ann/secret/march" in "".join(lines)


def test_all_81_classes_are_shown_and_the_doubtful_first(tmp_path):
    page = render(KINDS["81 classes"](), tmp_path)
    titles = [
        text_of(x) for x in re.findall("<h3>(.*?)</h3>", part(page, 'id="classes"', "section"))
    ]
    assert titles[:20] == [f"{name} never predicted" for name in MANY[61:]]
    assert sorted(titles[20:]) == MANY[:61]
    assert f"The weakest class is '{MANY[61]}'" in text_of(page)


def test_a_batch_that_differs_is_the_finding(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "one.png")
    results = field_results(NO_LABELS, drift=DRIFT | {"images": [PICTURE]})
    del results["auto"], results["field"]["ground"]
    page = render(results | {"kind": "field-evaluation"}, tmp_path)
    assert "most clearly in their brightness" in part(page, "<h1>", "h1")
    drift = part(page, 'id="drift"', "section")
    assert "flags at most 4%" in drift
    assert "&lt;i&gt;one" in part(drift, "<img", "figure")
    assert "<i>" not in drift


@pytest.mark.slow
def test_pictures_open_and_everything_fits_a_phone_and_prints(tmp_path):
    Image.new("RGB", (256, 256)).save(tmp_path / "one.png")
    wrong = PICTURE | {"label": MANY[0], "guess": MANY[1], "confidence": 1, "heatmap": "one.png"}
    results = with_history(field_results(SOME_NEVER, MANY, mistakes=[wrong], units=30))
    (tmp_path / "report.html").write_text(render(results, tmp_path), "utf-8")
    with chromium() as browser:
        page = browser.new_page(**PHONE, java_script_enabled=False)
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        picture = page.locator("#mistakes img").first
        small = picture.bounding_box()["width"]
        picture.click()
        assert 150 < small < 340 < picture.bounding_box()["width"]
        page.keyboard.press("Enter")
        assert picture.bounding_box()["width"] == small
        assert page.locator("details:not(.picture)").count() == 0
        page.emulate_media(media="print")
        assert picture.is_visible()


@pytest.mark.slow
@pytest.mark.usefixtures("_blank_charts")
def test_mistakes_have_the_heat_maps_of_the_model_that_is_shipped(tmp_path):
    data, out = write_folders(tmp_path / "train", 60, noise=100), tmp_path / "out"
    truth = write_field(tmp_path / "field", 60)
    labels = {name: truth[name] if at % 4 else "red" for at, name in enumerate(truth)}
    options = {"field": tmp_path / "field", "labels": labels}
    model = str(save_vision_model(tmp_path / "dino"))

    def maps(results, folder):
        found = [each["heatmap"] for each in results["field"]["mistakes"]]
        places = set(filter(None, found))
        assert 0 < len(places) == min(8, len(found))
        assert all((folder / place).is_file() for place in places)
        assert (folder / "report.html").read_text("utf-8").count('class="pair"') == len(places)
        return places

    first = maps(shiftproof.auto(data, model=model, out=out, **options, **FROZEN), out)
    costly = shiftproof.auto(data, model=model, out=out, cost={"blue": 3}, **options, **FROZEN)
    assert not first & maps(costly, out)
    assert "What it catches" in (out / "report.html").read_text("utf-8")

    truth, audit = write_field(tmp_path / "new", 30, seed=2), tmp_path / "audit"
    options = {"field": tmp_path / "new", "labels": dict.fromkeys(truth, "green")}
    quiet = {x: QUIET[x] for x in ("device", "progress")}
    maps(shiftproof.evaluate(out / "model", out=audit, **options, **quiet), audit)
    assert str(tmp_path) not in (audit / "report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("_blank_charts")
def test_auto_names_imbalance_with_no_field_and_mends_its_model(tmp_path):
    data, out = write_folders(tmp_path / "train", 90, noise=100), tmp_path / "out"
    for file in sorted((data / "red").iterdir())[4:]:
        file.unlink()
    options = {"model": str(save_vision_model(tmp_path / "dino")), "out": out, **FROZEN}
    lines = summary_lines(shiftproof.auto(data, cost={"red": 5}, **options), out)
    top = text_of(part((out / "report.html").read_text("utf-8"), 'id="summary"', "section"))
    for text in (top, "".join(lines)):
        assert "The classes are imbalanced" in text
        assert "held-out training images of 'red'" in text

    weights = out / "model" / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1])
    with pytest.warns(InputWarning, match="cut short. It cannot be used"):
        shiftproof.write_report(out)
    with pytest.warns(InputWarning, match="cut short. It was made again"):
        shiftproof.auto(data, cost={"red": 5}, **options)
    assert weights.read_bytes() == whole


@pytest.mark.slow
@pytest.mark.usefixtures("_blank_charts")
def test_auto_says_when_its_model_guesses(tmp_path):
    data = write_folders(tmp_path / "train", 180, keep=[0])
    (data / "other").mkdir()
    for file in sorted((data / "blue").iterdir())[::2]:
        file.rename(data / "other" / file.name)
    model, out = str(save_vision_model(tmp_path / "dino")), tmp_path / "out"
    said = "".join(summary_lines(shiftproof.auto(data, model=model, out=out, **FROZEN), out))
    assert "no better than chance" in said
    assert "Next: Do not rely on the model yet" in said
