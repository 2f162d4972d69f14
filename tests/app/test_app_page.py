"""The app as Chromium shows it."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
from app_toys import Client, running, write_job
from browsing import GLANCE, PHONE, chromium, wholly_visible
from field_toys import QUIET
from hub_toys import save_clip
from playwright.sync_api import expect

import shiftproof

pytestmark = pytest.mark.slow
KEYS = {"blue": "1", "green": "2", "red": "3"}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("toy"))


@pytest.fixture
def visit(browser):
    contexts, complaints = [], []

    def open_page(app, **device):
        contexts.append(browser.new_context(**device))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda x: "Policy" in x.text and complaints.append(x.text))
        page.on("request", lambda x: x.url.startswith(app.address) or complaints.append(x.url))
        page.goto(app.address)
        expect(page.locator("#name")).not_to_be_empty()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def answer(page, key_of):
    """Press the key for the image that is shown, and wait for the next. Returns its name."""
    name = page.inner_text("#name")
    page.wait_for_timeout(GLANCE)
    page.eval_on_selector("#picture", "picture => picture.decode()")
    page.keyboard.press(key_of(name))
    expect(page.locator("#name")).not_to_have_text(name)
    return name


@contextmanager
def command(toy, out):
    words = [toy.data, "--field", toy.field, "--out", out, "--model", toy.model, "--no-browser"]
    words += ["--device", "cpu", "--precision", "float32", "--no-fine-tune"]
    program = [sys.executable, "-m", "shiftproof", "app", *words]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            yield process, Client(process.stdout.readline().strip(), out)
        finally:
            process.kill()


def test_from_two_folders_through_a_kill_to_a_downloaded_model_by_keyboard(toy, visit, tmp_path):
    def rightly(name):
        return KEYS[toy.truth[name]]

    with command(toy, out := tmp_path / "out") as (process, app):
        page = visit(app)
        first = [answer(page, rightly) for _ in range(8)]
        next_up = page.inner_text("#name")
        process.kill()
        expect(page.locator("#problem")).to_contain_text("has stopped")
        page.keyboard.press("1")
        assert page.inner_text("#name") == next_up
    assert app.on_disk() == {name: (toy.truth[name], "check") for name in first}

    with command(toy, out) as (process, app):
        page = visit(app)
        assert page.inner_text("#progress").startswith("8 labels")
        assert page.inner_text("#name") not in first
        for _ in range(12):
            answer(page, rightly)
        page.get_by_role("link", name="Results").press("Enter")
        expect(page.locator("#accuracy")).to_contain_text("from 20 labels")
        sentence = page.inner_text("#accuracy")

        page.get_by_role("link", name="Ship").press("Enter")
        page.set_input_files("#upload", toy.field / next_up)
        expect(page.locator("#tried img")).to_have_count(2)
        with page.expect_download(timeout=300_000) as download:
            page.get_by_text("Download as ONNX").press("Enter")
        download.value.save_as(model := tmp_path / download.value.suggested_filename)
        [said] = shiftproof.predict(model, toy.field / next_up)
        assert f" {said.label}, with a confidence" in page.inner_text("#tried")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0

    options = {"field": toy.field, "model": toy.model, "fine_tune": False, **QUIET}
    assert shiftproof.auto(toy.data, out=out, **options)["recommendation"]["reason"] == sentence


def test_labelling_starts_before_the_model_and_two_tabs_stay_in_step(toy, visit, tmp_path):
    with running(toy, tmp_path, learns=False) as app:
        ann, bob = visit(app), visit(app)
        first = answer(ann, lambda _: "1")
        expect(bob.locator("#progress")).to_contain_text("1 label ")
        second = answer(bob, lambda _: "c")
        expect(ann.locator("#name")).to_have_text(bob.inner_text("#name"))
        assert app.on_disk() == {first: ("blue", "check"), second: ("can't tell", "check")}
        assert ann.inner_text("#progress").startswith("1 label ")
        ann.keyboard.press("u")
        expect(ann.locator("#name")).to_have_text(first)
        expect(bob.locator("#progress")).to_contain_text("0 labels")
        bob.get_by_role("link", name="Results").click()
        expect(bob.locator("#waiting")).to_be_visible()
        app.learn()
        expect(bob.locator("#accuracy")).to_contain_text("not known")


def test_a_wrong_label_is_found_and_corrected_and_the_figures_agree(toy, visit, tmp_path):
    with running(toy, tmp_path) as app:
        app.label(toy.truth, 19)
        name = app.json("state")["asks"][0]["name"]
        app.label({name: "red" if toy.truth[name] != "red" else "blue"}, 1)
        accuracy, page = app.solved().figures()["accuracy"], visit(app)
        page.get_by_role("link", name="Results").click()
        expect(page.locator("#score")).to_contain_text(f"{accuracy:.0%} right")
        missed = re.findall(r"(\d+) of (\d+)", page.inner_text("#results-view table"))
        wrong = round(20 * (1 - accuracy))
        assert [sum(map(int, column)) for column in zip(*missed, strict=True)] == [wrong, 20]

        page.get_by_role("link", name="Review").click()
        expect(page.locator("#gallery .tile")).to_have_count(wrong)
        page.select_option("#group", "suspects")
        expect(page.locator("#about-group")).to_contain_text("most suspect")
        page.get_by_title(name, exact=True).press("Enter")
        page.keyboard.press("h")
        expect(page.locator("#inspected img")).to_have_attribute("src", re.compile("heatmaps/"))
        page.keyboard.press(KEYS[toy.truth[name]])
        expect(page.locator("#verdict")).to_contain_text(f"Label: {toy.truth[name]}")
        assert app.on_disk()[name] == (toy.truth[name], "review")


def test_the_sliders_move_the_trade(toy, visit, tmp_path):
    with running(toy, tmp_path) as app:
        app.label(toy.truth, 20)
        page = visit(app)
        page.get_by_role("link", name="Ship").click()
        page.select_option("#costly", "red")
        page.press("#cost", "End")
        page.press("#coverage", "ArrowRight")
        abstentions = page.locator("#trade div", has_text="Abstentions")
        expect(abstentions).to_contain_text(re.compile(r"(4[6-9]|5[0-4])%"))
        assert (app.solved().aims.costs, app.solved().aims.target.coverage) == ({2: 100}, 0.5)
        assert page.locator("#trade [data-class]:visible").count() == 2


def test_a_class_is_added_and_renamed_and_its_name_stays_text(toy, visit, tmp_path):
    awkward = '<img src=x onerror="throw 1">_&amp;'
    with running(toy, tmp_path) as app:
        app.label(toy.truth, 12)
        page = visit(app)
        page.get_by_role("link", name="Review").click()
        page.click("#edit-classes")
        page.keyboard.type("grey\n")
        expect(page.locator("#class-note")).to_have_text("Added grey.")
        page.select_option("#renamed", "grey")
        page.fill("#new-name", awkward)
        page.keyboard.press("Enter")
        expect(page.locator("#class-note")).to_contain_text("is now")
        page.keyboard.press("Escape")
        page.get_by_role("link", name="Label").click()
        expect(page.locator("#labeller")).to_be_visible()
        name = answer(page, lambda _: "4")
        assert app.on_disk()[name][0] == awkward
        page.get_by_role("link", name="Results").click()
        page.get_by_role("link", name="onerror").click()
        expect(page.locator("#group option:checked")).to_contain_text(f"Taken for {awkward}")
        assert page.locator("img[src=x]").count() == 0


def test_81_names_and_no_training_images_on_a_phone(toy, visit, tmp_path):
    names = [f"{kind}_{i}" for kind in ("Apple", "Juice", "Strawberry_Yoghurt") for i in range(27)]
    bare = SimpleNamespace(data=None, field=toy.field, model=str(save_clip(tmp_path / "clip")))
    with running(bare, tmp_path / "out", classes=names) as app:
        page = visit(app, **PHONE)
        assert len(wholly_visible(page, "#answers .classes .choice")) >= 12
        page.locator("#answers input").tap()
        page.keyboard.type("yog 26")
        name = page.inner_text("#name")
        page.locator("#answers").get_by_text(names[-1]).tap()
        expect(page.locator("#name")).not_to_have_text(name)
        assert app.on_disk() == {name: (names[-1], "check")}
        for view in ("Results", "Review", "Ship"):
            page.get_by_role("link", name=view).tap()
            expect(shown := page.locator(f"#{view.lower()}-view")).to_be_visible()
            assert shown.evaluate("view => view.scrollWidth <= view.clientWidth")
            assert page.evaluate("document.body.scrollWidth") == 360
        assert page.locator("#results-view tbody tr").count() == 81
