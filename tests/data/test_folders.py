import os
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

from shiftproof.core.errors import InputError, InputWarning
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_data, open_evaluation_set

pytestmark = pytest.mark.filterwarnings("error::shiftproof.core.errors.InputWarning")
SMALL = Geometry(3, 8, 8)


def write(folder, *names, size=(8, 8), mode="RGB"):
    for name in names:
        rng = np.random.default_rng(list(os.fsencode(name)))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(rng.integers(256, size=(*size, 3), dtype=np.uint8))
        picture.convert(mode).save(folder / name, "JPEG" if name.endswith("jpeg") else "PNG")
    return folder


def test_class_folders_are_read_and_clutter_is_not(tmp_path):
    write(tmp_path, "dog/1.JPG", "cat/deep/er/2.png", "cat/no_suffix", "<b>=1+1/3.png")
    write(tmp_path, ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "cat/._2.png")
    for clutter in ("README", "cat/README.md", "cat/Thumbs.db", ".DS_Store", "dog/notes.bin"):
        (tmp_path / clutter).write_text("BM text")
    steps = []
    images = open_data(tmp_path)["train"].read(SMALL, advance=steps.append)
    assert images.classes == ("<b>=1+1", "cat", "dog")
    assert images.names == ("<b>=1+1/3.png", "cat/no_suffix", "cat/deep/er/2.png", "dog/1.JPG")
    assert images.labels.tolist() == [0, 1, 1, 2]
    assert sum(steps) == 4


def test_many_files_keep_their_order_across_threads(tmp_path):
    (tmp_path / "a").mkdir()
    for level in range(100, 200):
        Image.new("L", (9, 9), level).save(tmp_path / "a" / f"{level}.png")
    images = open_evaluation_set(tmp_path).read(SMALL)
    assert images.images[:][:, 0, 0, 0].tolist() == list(range(100, 200))


def test_links_are_followed_and_loops_end(tmp_path):
    write(tmp_path, "set/cat/1.png", "set/dog/2.png", "elsewhere/3.png")
    for name, target in {"more": "elsewhere", "top": "set", "up": ".", "me": "set/cat"}.items():
        (tmp_path / "set/cat" / name).symlink_to(tmp_path / target)
    (tmp_path / "set/cat/self.lnk").symlink_to("self.lnk")
    names = open_evaluation_set(tmp_path / "set").read(SMALL).names
    assert names == ("cat/1.png", "cat/more/3.png", "dog/2.png")


@pytest.mark.parametrize("validation", ["val", "Valid", "validation"])
def test_splits_are_recognised(tmp_path, validation):
    write(tmp_path, "Train/a/1.png", "Train/b/2.png", f"{validation}/a/3.png")
    assert open_evaluation_set(tmp_path).origin.endswith(validation)
    write(tmp_path, "test/b/4.png")
    sizes = {split: len(source) for split, source in open_data(tmp_path).items()}
    assert sizes == {"train": 2, "validation": 1, "test": 1}
    assert open_evaluation_set(tmp_path).read(SMALL).names == ("test/b/4.png",)


@pytest.mark.parametrize("classes", [("bus", "train"), ("invalid", "valid"), ("train",)])
def test_a_class_may_have_the_name_of_a_split(tmp_path, classes):
    write(tmp_path, *(f"{name}/1.png" for name in classes))
    assert open_evaluation_set(tmp_path).classes == classes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "has no JPEG"),
        (["a/1.psd"], r"has no JPEG.*a/1\.psd"),
        (["1.png"], "no class folders"),
        (["train/a/1.png", "bus/a/1.png"], "could be a split or a class"),
        (["train/a/1.png", "val/a/1.png", "valid/a/1.png"], "both 'val' and 'valid'"),
        (["test/a/1.png"], "no train split"),
        (["Cat/1.png", "cat /2.png"], "'Cat' and 'cat '"),
    ],
)
def test_unusable_layouts_get_a_message(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        open_data(write(tmp_path, *files))


@pytest.mark.parametrize("extra", ["loose.png", "a/photo.psd"])
def test_images_that_are_left_out_are_named(tmp_path, extra):
    with pytest.warns(InputWarning, match=extra):
        assert len(open_data(write(tmp_path, "a/1.png", extra))["train"]) == 1


def test_videos_are_counted_and_named(tmp_path):
    write(tmp_path, "a/1.png", "b/2.png")
    for name in ("a/clip.MP4", "b/clip.avi"):
        (tmp_path / name).write_bytes(b"RIFF")
    with pytest.warns(InputWarning, match=r"left out 2 videos: 'a/clip\.MP4', 'b/clip\.avi'"):
        assert len(open_data(tmp_path)["train"]) == 2


def test_an_empty_folder_is_no_class(tmp_path):
    (write(tmp_path, "a/1.png", "c/1.png") / "b").mkdir()
    with pytest.warns(InputWarning, match="no images of 'b'"):
        assert open_data(tmp_path)["train"].classes == ("a", "c")
    assert open_evaluation_set(tmp_path).read(SMALL, ["a", "b", "c"]).labels.tolist() == [0, 2]


def test_labels_match_by_name(tmp_path):
    write(tmp_path, "cat /1.png", unicodedata.normalize("NFD", "Élan/1.png"))
    images = open_evaluation_set(tmp_path).read(SMALL, ["élan", "dog", "Cat"])
    assert images.classes == ("élan", "dog", "Cat")
    assert images.labels.tolist() == [2, 0]


def test_an_unknown_class_is_refused_before_decoding(tmp_path):
    (write(tmp_path, "cat/1.png", "dogs/1.png") / "cat/empty.png").touch()
    with pytest.raises(InputError, match=r"'dogs' \(did you mean 'dog'.*--anomaly"):
        open_evaluation_set(tmp_path).read(SMALL, ["cat", "dog"])


def test_anomalies_need_no_labels(tmp_path):
    write(tmp_path, "1.png", "odd/2.png", "test/deep/3.png")
    images = open_evaluation_set(tmp_path, labelled=False).read(SMALL, ["cat"])
    assert (len(images), images.labels) == (3, None)


def test_all_unreadable_files_are_named_at_once(tmp_path):
    write(tmp_path, "a/good.png", "a/half.jpeg", size=(64, 64))
    whole = (tmp_path / "a/half.jpeg").read_bytes()
    (tmp_path / "a/half.jpeg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "a/empty.png").touch()
    (tmp_path / "a/text.png").write_text("hello")
    (tmp_path / "a/link.png").symlink_to("nowhere")
    source = open_evaluation_set(tmp_path)
    assert source.typical_shape() == (3, 64, 64)
    with pytest.raises(InputError, match=r"(?s)4 images.*empty.png.*half.jpeg.*link.png.*text.png"):
        source.read(SMALL)


def test_the_typical_shape_is_the_median_and_grey_only_if_all_is(tmp_path):
    for name, size in {"1": (10, 50), "2": (20, 30), "3": (90, 40)}.items():
        write(tmp_path, f"a/{name}.png", size=size, mode="L")
    assert open_evaluation_set(tmp_path).typical_shape() == (1, 20, 40)
    source = open_evaluation_set(write(tmp_path, "a/4.png", size=(20, 40), mode="P"))
    assert source.typical_shape() == (3, 20, 40)
    assert source.read(Geometry(3, 8, 8, pad=True)).images.shape == (4, 3, 8, 8)


def test_a_nearly_black_set_is_warned_of(tmp_path):
    Image.fromarray(np.full((8, 8), 4095, np.uint16)).save(tmp_path / "1.png")
    with pytest.warns(InputWarning, match="nearly black"):
        open_evaluation_set(tmp_path, labelled=False).read(SMALL)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_stays_printable(tmp_path):
    write(tmp_path, os.fsdecode(b"a/caf\xe9.png"))
    assert open_evaluation_set(tmp_path).read(SMALL).names == ("a/caf\\xe9.png",)
