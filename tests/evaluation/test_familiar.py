import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from pixel_toys import scene

from shiftproof.data import demo
from shiftproof.data.fingerprints import fingerprints
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.evaluation.familiar import copies_of, seen_by


def set_of(images, classes=("a", "b")):
    stacked = np.stack([np.atleast_3d(image) for image in images]).transpose(0, 3, 1, 2)
    count = len(stacked)
    return ImageSet(Pixels.of(stacked), None, classes, ("",) * count, torch.arange(count), None, ())


def model_of(trained, calibrated=frozenset()):
    return SimpleNamespace(seen=fingerprints(trained.images), calibrated_on=calibrated)


def through_a_model(train, images, **options):
    return seen_by(model_of(train), images, **options)


def re_encoded(photo):
    file = io.BytesIO()
    photo.resize((60, 60)).save(file, "JPEG", quality=75)
    return Image.open(file).resize(photo.size)


@pytest.fixture(scope="module")
def photos():
    rng = np.random.default_rng(0)
    return [scene(rng).resize((80, 80)) for _ in range(50)]


@pytest.mark.parametrize("find", [copies_of, through_a_model])
def test_copies_are_found_and_new_images_are_not(photos, find):
    train, mirrored = set_of(photos[:30]), np.asarray(photos[2])[:, ::-1]
    images = set_of([photos[0], re_encoded(photos[1]), mirrored, *photos[30:]])
    assert find(train, images).nonzero().flatten().tolist() == [0, 1, 2]
    assert find(train, images, mirrors=False).nonzero().flatten().tolist() == [0, 1]
    assert find(train, images, near=False).nonzero().flatten().tolist() == [0]
    assert find(train, images.subset([])).tolist() == []


def test_a_mirror_that_changes_the_class_is_no_copy(photos):
    mirrored = set_of([np.asarray(photos[0])[:, ::-1]], ("left", "right"))
    assert not through_a_model(set_of(photos), mirrored).any()


def test_every_one_of_many_training_images_is_known():
    train = set_of(np.random.default_rng(0).integers(256, size=(12_000, 3, 3), dtype=np.uint8))
    assert through_a_model(train, train).all()


def test_lookalikes_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    down, across = np.mgrid[:48, :40]
    part = 60 + 120 * (np.hypot(down - 24, across - 20) < 13)
    shots = [(part + rng.normal(0, 5, part.shape)).astype(np.uint8) for _ in range(80)]
    with np.load(demo.FOLDER / "train.npz") as garments:
        trousers = garments["x"][garments["y"] == 1][:300]
    for images in (shots, [np.full((16, 16), shade, np.uint8) for shade in range(80)], trousers):
        half = len(images) // 2
        assert through_a_model(set_of(images[:half]), set_of(images[half:])).sum() <= half // 100


def test_a_model_of_an_earlier_release_knows_exact_copies(photos):
    images = set_of(photos[:3])
    stored = frozenset({images.images.digests()[1][:8].hex()})
    model = model_of(replace(images, images=images.images.subset([2])), calibrated=stored)
    assert seen_by(model, images).tolist() == [False, True, True]


def test_stored_fingerprints_stay_what_they_are():
    image = (np.arange(24 * 24).reshape(24, 24) ** 2 % 251).astype(np.uint8)
    assert fingerprints(set_of([image]).images) == {"OVXkm+qQzrLvFRPaWUGeFQH5R0Mk"}
