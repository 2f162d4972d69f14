"""The labelling page as Chromium shows it, up to the file that it saves."""

import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from report.test_report_in_browser import QUIET

from shiftproof.data.decoding import decode
from shiftproof.field.labelling import page as label_page
from shiftproof.field.labelling.labels import gather_labels, keep_labels
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE

CLASSES = ["cat", "dog", "owl"]
PATHS = [f"/field/{i}.png" for i in range(8)]
AWKWARD = ["<b>x</b>", "</script><img src=x>", "=1+1", 'a,"b";c', "猫と犬", "{{ 7*7 }}", "w" * 120]
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if "CI" in os.environ else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


class Labeller:
    """Image `i` of the field is 16 + i pixels wide, which tells the one that is shown."""

    def __init__(self, context, folder, classes, paths):
        self.page, self.folder, self.classes, self.paths = (
            context.new_page(),
            folder,
            classes,
            paths,
        )
        self.complaints = []
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(error))
        self.page.on("request", self.note)
        self.rewrite(range(len(paths)))

    def note(self, request):
        if not request.url.startswith(("data:", "blob:")) and not request.url.endswith(
            "label.html"
        ):
            self.complaints.append(request.url)

    def rewrite(self, images, height=16):
        label_page.write_page(
            self.folder,
            [self.paths[i] for i in images],
            lambda at: Image.new("RGB", (16 + images[at], height), "teal"),
            self.classes,
            {name: [Image.new("L", (8, 8))] * 4 for name in self.classes[1:]},
            done=len(self.paths) - len(images),
        )
        self.page.goto((self.folder / "label.html").as_uri())

    def shown(self):
        return (
            self.page.eval_on_selector("#picture", "i => i.decode().then(() => i.naturalWidth)")
            - 16
        )

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def saved(self, key=None):
        with self.page.expect_download() as download:
            self.press(key) if key else self.page.click("#save")
        download.value.save_as(file := self.folder / download.value.suggested_filename)
        labels = gather_labels(self.folder, [file], self.paths, self.classes)
        keep_labels(self.folder, labels)
        return labels.by_image


@pytest.fixture
def labeller(browser, tmp_path):
    opened = []

    def open_page(classes=CLASSES, paths=PATHS, script=None, **device):
        context = browser.new_context(**device)
        if script:
            context.add_init_script(script)
        opened.append(Labeller(context, tmp_path, classes, paths))
        return opened[-1]

    yield open_page
    for each in opened:
        each.page.context.close()
        assert each.complaints == []


def test_labels_go_from_the_keyboard_through_a_reload_to_the_saved_file(labeller):
    ann = labeller()
    ann.press("2", "n", "c", "1")
    ann.page.reload()
    assert ann.shown() == 4
    ann.press("u")
    assert ann.shown() == 3
    ann.press("3")
    assert ann.saved("s") == {0: "dog", 1: NONE_OF_THESE, 2: CANT_TELL, 3: "owl"}


@pytest.mark.slow
def test_the_twentieth_label_says_that_there_are_enough(labeller):
    ann = labeller(paths=[f"field/{index}.png" for index in range(22)])
    ann.press(*"1" * 19)
    assert ann.page.inner_text("#last") == f"Last: {CLASSES[0]}"
    ann.press("1")
    assert "enough" in ann.page.inner_text("#last")


def test_a_phone_shows_a_large_image_and_awkward_names_stay_text(labeller):
    paths = [f"{name}.npz[0]" for name in [*AWKWARD, "\udcff"]]
    ann = labeller(AWKWARD, paths, **PHONE)
    assert ann.page.locator("#classes .name").all_text_contents() == AWKWARD
    assert ann.page.locator("#classes img").count() == 3 * (len(AWKWARD) - 1)
    assert ann.page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [
        360,
        640,
    ]
    box = ann.page.locator("#picture").bounding_box()
    assert min(box["width"], box["height"]) > 240
    for button in [*ann.page.locator("#classes button").all(), ann.page.get_by_text(CANT_TELL)]:
        button.tap()
    assert ann.page.inner_text("#end h1") == "That was the last image"
    assert ann.saved() == dict(enumerate([*AWKWARD, CANT_TELL]))
    assert ",'=1+1" in (ann.folder / "my-labels.csv").read_text("utf-8")


@pytest.mark.slow
def test_typing_finds_one_of_two_hundred_classes(labeller):
    ann = labeller([*(f"bird_{i}" for i in range(197, 0, -1)), "Café crème", "sun", "nuts"])
    for text in ("creme caf", "bird 1", "sun", "nothing"):
        ann.page.keyboard.type(text)
        ann.press("Enter")
    assert (ann.shown(), ann.page.is_visible("#no-match")) == (3, True)
    ann.press("Alt+n", "Enter", "Alt+c", "Alt+u")
    ann.page.keyboard.type("19")
    ann.press("ArrowDown", "Enter")
    expected = ["Café crème", "bird_1", "sun", NONE_OF_THESE, "bird_196"]
    assert ann.saved("Control+s") == dict(enumerate(expected))


@pytest.mark.slow
def test_a_new_page_keeps_unsaved_answers_and_drops_those_that_were_handed_in(labeller):
    ann = labeller()
    ann.press("1", "1")
    ann.saved()
    ann.press("2", "3")
    ann.rewrite([3, 4, 5, 6, 7])
    assert (ann.shown(), ann.page.inner_text("#progress")[:8]) == (4, "4 labels")
    assert ann.saved() == {0: "cat", 1: "cat", 2: "dog", 3: "owl"}
    assert "cat" not in (ann.folder / "my-labels.csv").read_text()
    ann.rewrite([3, 4], height=17)  # Other pictures under the same names.
    assert ann.shown() == 3
    ann.rewrite([])
    assert ann.page.inner_text("#end h1") == "Nothing is left to label"


@pytest.mark.slow
def test_a_digit_gives_the_class_of_its_name_once_however_long_it_is_held(labeller):
    blocked = "Storage.prototype.setItem = () => { throw new Error('full') }"
    ann = labeller(["0", "1", "2"], script=blocked)
    for _ in range(3):
        ann.page.keyboard.down("1")
    assert ann.page.is_visible("#forgetful")
    assert ann.saved() == {0: "1"}


def test_a_large_field_gives_a_page_of_bounded_size(tmp_path, monkeypatch):
    def written(picture):
        paths = [f"{i}.png" for i in range(100_000)]
        label_page.write_page(tmp_path, paths, lambda _: picture, CLASSES, {}, done=0)
        return (tmp_path / "label.html").read_text()

    assert written(Image.new("L", (4, 4))).count(";base64,") == 300
    monkeypatch.setattr(label_page, "_MOST_PICTURE_BYTES", 10**6)
    noise = np.random.default_rng(0).integers(0, 256, (600, 900), np.uint8)
    assert 0.5 * 10**6 < len(written(Image.fromarray(noise))) < 1.1 * 10**6


def test_only_new_and_changed_files_are_decoded_again(tmp_path):
    files = [tmp_path / f"{i}.png" for i in range(3)]
    for shade, file in enumerate(files):
        Image.new("L", (4, 4), shade).save(file)

    def decoded(folder, files):
        opened = []

        def picture(at):
            opened.append(files[at].name)
            return decode(files[at])

        label_page.write_page(folder, list(map(str, files)), picture, CLASSES, {}, done=0)
        return sorted(opened), re.findall(r"base64,[^\"]+", (folder / "label.html").read_text())

    decoded(tmp_path, files[:2])
    Image.new("L", (9, 9)).save(files[0])
    again, fresh = decoded(tmp_path, files[::-1]), decoded(tmp_path / "fresh", files[::-1])
    assert again == (["0.png", "2.png"], fresh[1])
