"""`corrupt` goes on after a stop, and its files can lie on any system."""

import re

import numpy as np
import pytest
import toys
from PIL import Image

import shiftproof
from shiftproof import InputError
from shiftproof.core import files
from shiftproof.core.out_folder import LOCK
from shiftproof.data.readers.corrupted import UNFINISHED, list_corrupted

OPTIONS = {"names": "gaussian_noise,contrast", "severities": [3], "progress": False}


def corrupt(data, out, **options):
    return shiftproof.corrupt_folder(data, out=out, **OPTIONS | options)


@pytest.fixture
def photos(tmp_path):
    return toys.write_folders(tmp_path / "photos", 6)


@pytest.fixture
def stopped(photos, tmp_path, monkeypatch):
    """After its first corruption, so that it looks like a whole set of that one."""
    write = files.write_bytes

    def until_contrast(path, *rest, **options):
        if "contrast" in path.parts:
            raise KeyboardInterrupt
        write(path, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_bytes", until_contrast)
        with pytest.raises(KeyboardInterrupt):
            corrupt(photos, tmp_path / "stopped")
    return tmp_path / "stopped"


@pytest.mark.parametrize("by_the_release", [False, True])
def test_a_stopped_folder_is_refused_until_it_is_finished(photos, stopped, by_the_release):
    if by_the_release:
        (stopped / UNFINISHED).unlink()
        (stopped / LOCK).touch()
    options = {"classes": toys.CLASSES, "size": 8, "mean": 0, "std": 1}
    with pytest.raises(InputError, match=r"is unfinished.*Run that command again"):
        shiftproof.evaluate(
            toys.tiny_cnn(), corruptions=stopped, out=photos.parent / "s", **options
        )
    kept = (stopped / "gaussian_noise/3/red/2.png").stat().st_ino
    (stopped / "gaussian_noise/3/red/5.png").write_bytes(b"")  # As after a power cut.
    whole = toys.snapshot(corrupt(photos, photos.parent / "whole"))
    for _ in range(2):
        assert toys.snapshot(corrupt(photos, stopped)) == whole
    assert (stopped / "gaussian_noise/3/red/2.png").stat().st_ino == kept
    assert list_corrupted(stopped, toys.CLASSES).names == ["contrast", "gaussian_noise"]


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("change", ["seed", "pixels", "names", "stranger"])
def test_other_work_is_never_mixed_in(photos, stopped, finished, change):
    if finished:
        corrupt(photos, stopped)
    if change == "pixels":
        Image.new("RGB", (8, 8)).save(photos / "red/5.png")
    if change == "stranger":
        (stopped / "notes.txt").write_text("mine")
    before = toys.snapshot(stopped)
    options = {"seed": {"seed": 1}, "names": {"names": "contrast"}}.get(change, {})
    with pytest.raises(InputError, match="already holds other work"):
        corrupt(photos, stopped, **options)
    assert toys.snapshot(stopped) == before


@pytest.mark.parametrize("stem", ["x" * 241, "я" * 125])
def test_the_longest_file_names_are_kept(photos, tmp_path, stem):
    for suffix in ".png", ".jpg":
        Image.open(photos / "red/2.png").save(photos / "red" / f"{stem}{suffix}")
    copies = corrupt(photos, tmp_path / "copies") / "contrast/3/red"
    assert (copies / f"{stem}.png").is_file()
    assert len(list(copies.iterdir())) == 4


def test_classes_that_windows_cannot_name_are_read_back(tmp_path):
    classes = ["AUX", "a*b", "a/b", "a?b", "a_b", "etc."]
    np.savez(tmp_path / "a.npz", x=toys.coloured(6)[0], y=np.arange(6), classes=classes)
    copies = corrupt(tmp_path / "a.npz", tmp_path / "copies")
    for path in copies.rglob("*"):
        assert not re.search(r'[<>:"\\|?*]|[. ]$|^aux$', path.name, re.IGNORECASE)
    listing = list_corrupted(copies, classes).cells["contrast", 3]()
    for name, code in zip(listing.names, listing.labels.codes, strict=True):
        assert listing.labels.names[code] == classes[int(name[-5])]
