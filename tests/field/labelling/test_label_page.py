"""The labelling page as Chromium shows it, up to the file that it saves."""

import csv
import re

import numpy as np
import pytest
from browsing import GLANCE, PHONE, chromium, wholly_visible
from PIL import Image

from shiftproof.data.decoding import decode
from shiftproof.field.labelling import page as label_page
from shiftproof.field.labelling.page import Shown, write_page
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE, unmarked

CLASSES = ["cat", "dog", "owl"]
NAMES = [f"day 1/{i}.png" for i in range(8)]
AWKWARD = ["<b>x</b>", "</script><img src=x>", "=1+1", 'a,"b";c', "猫と犬", "{{ 7*7 }}", "w" * 120]
GROCERIES = [f"{kind}_{i}" for kind in ("Apple", "Juice", "Yoghurt") for i in range(27)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


class Labeller:
    """Image `i` of the field is 16 + i pixels wide, which tells the one that is shown."""

    def __init__(self, context, folder, classes, names):
        self.page, self.folder = context.new_page(), folder
        self.classes, self.names, self.complaints = classes, names, []
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(error))
        self.page.set_default_timeout(10_000)
        self.page.on("request", self.note)
        self.rewrite(range(len(names)))

    def note(self, request):
        if not re.match(r"data:|blob:|.*label\.html$", request.url):
            self.complaints.append(request.url)

    def rewrite(self, images, height=16):
        write_page(
            self.folder,
            [Shown(self.names[i], "check", f"f{i}x{height}", None) for i in images],
            lambda at: Image.new("RGB", (16 + images[at], height), "teal"),
            self.classes,
            {name: [Image.new("L", (8, 8))] * 4 for name in self.classes[1:]},
            done=len(self.names) - len(images),
            later=0,
        )
        self.page.goto((self.folder / "label.html").as_uri())
        self.wait()

    def wait(self):
        self.page.wait_for_selector("#progress:not(:empty)", state="attached")

    def shown(self):
        width = "i => i.decode().then(() => i.naturalWidth)"
        return self.page.eval_on_selector("#picture", width) - 16

    def press(self, *keys):
        for before, key in zip((None, *keys), keys, strict=False):
            self.page.wait_for_timeout(GLANCE if key == before else 30)
            self.page.keyboard.press(key)

    def tap(self, target):
        self.page.wait_for_timeout(GLANCE)
        target.tap()

    def saved(self, key=None, button="#save"):
        with self.page.expect_download() as download:
            self.press(key) if key else self.page.click(button)
        self.file = self.folder / download.value.suggested_filename
        download.value.save_as(self.file)
        with self.file.open(encoding="utf-8", newline="") as text:
            rows = list(csv.DictReader(text))
        return {self.names.index(unmarked(row["path"])): unmarked(row["label"]) for row in rows}


@pytest.fixture
def labeller(browser, tmp_path):
    opened = []

    def open_page(classes=CLASSES, names=NAMES, script=None, **device):
        context = browser.new_context(**device)
        if script:
            context.add_init_script(script)
        opened.append(Labeller(context, tmp_path, classes, names))
        return opened[-1]

    yield open_page
    for each in opened:
        each.page.context.close()
        assert each.complaints == []


def test_labels_go_from_the_keyboard_through_a_reload_to_the_saved_file(labeller):
    ann = labeller()
    ann.press("2", "n", "c", "1")
    ann.page.reload()
    ann.wait()
    assert ann.shown() == 4
    ann.press("u")
    assert ann.shown() == 3
    ann.press("3")
    assert ann.saved("s") == {0: "dog", 1: NONE_OF_THESE, 2: CANT_TELL, 3: "owl"}
    lines = ann.file.read_text().splitlines()
    assert lines[:2] == ["path,label,purpose,fingerprint", "day 1/0.png,dog,check,f0x16"]


def test_an_earlier_answer_is_changed_from_the_list_and_undo_has_a_redo(labeller):
    ann = labeller()
    ann.press("1", "2", "3", "a")
    assert ann.page.locator("#given .tile b").all_text_contents() == ["owl", "dog", "cat"]
    ann.page.locator("#given .tile", has_text=NAMES[0]).click()
    assert (ann.shown(), ann.page.inner_text("#name")) == (0, NAMES[0])
    ann.press("2")
    assert (ann.shown(), ann.saved()) == (3, {0: "dog", 1: "dog", 2: "owl"})
    ann.press("u", "u")
    assert (ann.shown(), ann.saved()) == (2, {0: "cat", 1: "dog"})
    ann.press("r", "r")
    assert (ann.shown(), ann.saved()) == (3, {0: "dog", 1: "dog", 2: "owl"})


def test_the_image_and_the_examples_enlarge_and_give_no_answer(labeller):
    ann = labeller()
    ann.rewrite([0, 1], height=2000)
    ann.page.click("#picture")
    ann.page.click("#viewer img")
    height = "i => [i.naturalHeight, i.clientHeight >= 1999]"
    assert ann.page.eval_on_selector("#viewer img", height) == [2000, True]
    ann.press("1", "Escape")
    ann.page.get_by_label("Examples of dog").first.click()
    boxes = [each.bounding_box() for each in ann.page.locator("#viewer img").all()]
    assert [box["width"] > 300 for box in boxes] == [True] * 3
    assert ann.page.is_disabled("#save")


def test_no_image_is_labelled_unseen_and_enter_does_not_undo_again(labeller):
    ann = labeller()
    dog = ann.page.get_by_role("button", name="dog", exact=True)
    dog.dblclick(delay=20)
    assert ann.shown() == 1
    dog.focus()
    for _ in range(3):
        ann.page.wait_for_timeout(GLANCE)
        ann.page.keyboard.down("Enter")
    ann.page.keyboard.up("Enter")
    assert ann.shown() == 2
    ann.page.focus("#undo")
    ann.press("Enter", "Enter")
    assert ann.shown() == 1


def test_two_rounds_keep_their_answers_apart_and_lose_none(labeller):
    ann = labeller()
    ann.press("1", "2", "3")
    ann.rewrite([2, 3, 4])
    assert ann.shown() == 2
    ann.press("1", "2")
    assert ann.saved() == {2: "cat", 3: "dog"}
    assert ann.saved(button="#save-stray") == {0: "cat", 1: "dog", 2: "owl"}
    assert ann.page.is_hidden("#stray")
    ann.rewrite(range(8))
    assert ann.saved() == {0: "cat", 1: "dog", 2: "owl"}
    ann.rewrite(range(8), height=17)  # Other pictures under the same names.
    assert ann.shown() == 0
    ann.rewrite([])
    assert ann.page.inner_text("#end h1") == "Nothing is left to label"


SLOW_TO_REGISTER = """
const query = Permissions.prototype.query;
const storage = Object.getOwnPropertyDescriptor(window, "localStorage").get.bind(window);
let registered = false;
Permissions.prototype.query = async function (wanted) {
  await new Promise((resume) => setTimeout(resume, 100));
  registered = true;
  return query.call(this, wanted);
};
let bound;
const lost = { setItem() {}, getItem: () => null };
const get = () => (bound ??= registered ? storage() : lost);
Object.defineProperty(window, "localStorage", { get });
"""


def test_answers_last_where_the_browser_is_slow_to_register_the_page(labeller):
    ann = labeller(script=SLOW_TO_REGISTER)
    ann.press("1", "2")
    ann.rewrite(range(8))
    assert ann.saved() == {0: "cat", 1: "dog"}


def test_cant_tell_does_not_count_towards_the_goal(labeller):
    ann = labeller(names=[f"{index}.png" for index in range(24)])
    ann.rewrite(range(18, 24))
    ann.press("1", "c")
    assert ann.page.inner_text("#progress") == "19 labels · next goal 20"
    ann.press("n")
    assert "enough" in ann.page.inner_text("#last")


def test_each_save_has_its_own_name_and_the_page_claims_no_more_than_it_knows(labeller):
    ann, files = labeller(), set()
    for key in "12":
        ann.press(key)
        ann.saved()
        files.add(ann.file.name)
        assert ann.page.inner_text("#downloaded code") == f"--labels {ann.file.name}"
        assert "saved" not in ann.page.inner_text("body").lower()
    assert files == {"my-labels.csv", "my-labels-2.csv"}
    assert ann.page.locator("#save.primary").count() == 0
    ann.press("u")
    assert (ann.page.is_hidden("#downloaded"), ann.page.is_visible("#save.primary")) == (True, True)


def test_a_phone_shows_a_large_image_and_awkward_names_stay_text(labeller):
    ann = labeller(AWKWARD, [f"{name}.npz[0]" for name in [*AWKWARD, "last"]], **PHONE)
    assert ann.page.locator(".classes .name").all_text_contents() == AWKWARD
    assert ann.page.locator(".classes img").count() == 3 * (len(AWKWARD) - 1)
    size = ann.page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
    assert size == [360, 640]
    box = ann.page.locator("#picture").bounding_box()
    assert min(box["width"], box["height"]) > 220
    for button in [*ann.page.locator(".classes .answer").all(), ann.page.get_by_text(CANT_TELL)]:
        ann.tap(button)
    assert ann.page.inner_text("#end h1") == "That was the last image"
    assert ann.saved() == dict(enumerate([*AWKWARD, CANT_TELL]))
    assert ",'=1+1" in ann.file.read_text("utf-8")


def test_81_classes_on_a_phone(labeller):
    ann = labeller(GROCERIES, **PHONE)
    search = ann.page.get_by_label("Search the classes")
    place = search.bounding_box()
    assert len(wholly_visible(ann.page, ".classes .choice")) >= 12
    search.tap()
    ann.page.keyboard.type("yog 26")
    assert search.bounding_box() == place
    ann.tap(ann.page.get_by_text("Yoghurt_26"))
    assert ann.page.evaluate("document.activeElement.type") == "search"
    assert wholly_visible(ann.page, ".classes .choice")[0] == "Yoghurt_26"
    ann.page.keyboard.type("none")
    ann.press("Enter")
    assert ann.saved() == {0: "Yoghurt_26", 1: NONE_OF_THESE}


@pytest.mark.slow
def test_typing_finds_one_of_two_hundred_classes(labeller):
    ann = labeller([*(f"bird_{i}" for i in range(197, 0, -1)), "Café crème", "sun", "nuts"])
    for text in ("creme caf", "bird 1", "sun", "nothing"):
        ann.page.keyboard.type(text)
        ann.press("Enter")
    assert (ann.shown(), ann.page.is_visible(".no-match")) == (3, True)
    ann.press("Alt+n", "Enter", "Alt+c", "Alt+u")
    ann.page.keyboard.type("19")
    ann.press("ArrowDown", "Enter")
    expected = ["Café crème", "bird_1", "sun", NONE_OF_THESE, "bird_196"]
    assert ann.saved("Control+s") == dict(enumerate(expected))


@pytest.mark.slow
def test_a_digit_gives_the_class_of_its_name_once_however_long_it_is_held(labeller):
    blocked = "Storage.prototype.setItem = () => { throw new Error('full') }"
    ann = labeller(["0", "1", "2"], script=blocked)
    for _ in range(3):
        ann.page.wait_for_timeout(GLANCE)
        ann.page.keyboard.down("1")
    assert ann.page.is_visible("#forgetful")
    assert ann.saved() == {0: "1"}


def test_a_large_field_gives_a_page_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(label_page, "_MOST_PICTURE_BYTES", 10**6)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 600), np.uint8))
    asked = [Shown(f"{i}\udcff.png", "check", str(i), None) for i in range(300)]
    write_page(tmp_path, asked, lambda _: noise, CLASSES, {}, done=0, later=700)
    page = (tmp_path / "label.html").read_text("utf-8")
    assert 0.7 * 10**6 < len(page) < 1.1 * 10**6
    assert f'"later": {1000 - page.count(";base64,")}' in page


def test_only_new_and_changed_files_are_decoded_again_and_no_folder_is_named(tmp_path):
    files = [tmp_path / f"{i}.png" for i in range(3)]
    for shade, file in enumerate(files):
        Image.new("L", (4, 4), shade).save(file)

    def decoded(folder, files):
        opened = []

        def picture(at):
            opened.append(files[at].name)
            return decode(files[at])

        asked = [Shown(file.name, "check", "", file) for file in files]
        write_page(folder, asked, picture, CLASSES, {}, done=0, later=0)
        page = (folder / "label.html").read_text("utf-8")
        assert tmp_path.name not in page
        return sorted(opened), re.findall(r"base64,[^\"]+", page)

    decoded(tmp_path, files[:2])
    Image.new("L", (9, 9)).save(files[0])
    again, fresh = decoded(tmp_path, files[::-1]), decoded(tmp_path / "fresh", files[::-1])
    assert again == (["0.png", "2.png"], fresh[1])
