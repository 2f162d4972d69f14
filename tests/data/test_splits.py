"""Splits, leaks, and the image set that they work on."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from shiftproof.core.errors import InputError, InputWarning
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import under_two_labels
from shiftproof.data.pixels import Pixels
from shiftproof.data.splits import make_splits, stratified_part
from shiftproof.data.statistics import channel_statistics

pytestmark = pytest.mark.filterwarnings("error::shiftproof.core.errors.InputWarning")


def image_set(labels, units=None):
    """Image i is called "i", and its pixels spell i."""
    count = len(labels)
    pixels = torch.arange(count, dtype=torch.int32).view(torch.uint8).reshape(count, 1, 2, 2)
    units = torch.arange(count) if units is None else torch.tensor(units)
    names = tuple(map(str, range(count)))
    return ImageSet(Pixels.of(pixels), torch.tensor(labels), tuple("abcd"), names, units, None, ())


def split(images, **options):
    defaults = {"validation": None, "test": None, "hold_out_test": True, "limit": None}
    splits = make_splits(images, **defaults | options)
    return splits.train, splits.validation, splits.calibration, splits.test


def test_a_fifth_then_two_tenths_of_each_class():
    parts = split(image_set([0] * 750 + [1] * 250))
    counts = [part.labels.bincount().tolist() for part in parts]
    assert counts == [[480, 160], [60, 20], [60, 20], [150, 50]]


def test_held_out_splits_stop_at_2500():
    *parts, test = split(image_set([0, 1] * 15_000), hold_out_test=False)
    assert ([len(part) for part in parts], test) == ([25_000, 2500, 2500], None)


def test_given_splits_are_kept():
    validation, test = image_set([0]), image_set([1])
    parts = split(image_set([0, 1] * 50), validation=validation, test=test)
    assert (len(parts[0]), parts[1], len(parts[2]), parts[3]) == (90, validation, 10, test)


@pytest.mark.parametrize("seed", range(20))
def test_splits_partition_the_images_and_keep_units_whole(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(60, 300))
    labels = [2, 2, 3, 3, *rng.integers(2, size=count - 4)]
    images = image_set(labels, rng.integers(rng.integers(10, 200), size=count))
    parts = split(images)
    positions = [list(map(int, part.names)) for part in parts]
    assert sorted(index for part in positions for index in part) == list(range(count))
    assert all(part and part == sorted(part) for part in positions)
    assert sum(len(part.units.unique()) for part in parts) == len(images.units.unique())
    assert parts[0].labels.unique().tolist() == [0, 1, 2, 3]
    assert [part.names for part in split(images)] == [part.names for part in parts]


def test_a_few_large_units_still_fill_every_split():
    parts = split(image_set([0, 1] * 80, np.repeat(range(4), 40)))
    assert [len(part) for part in parts] == [40] * 4


def test_the_limit_is_stratified_and_moves_no_other_split():
    images = image_set([0] * 750 + [1] * 250)
    limited, whole = split(images, limit=40), split(images, limit=10**6)
    assert limited[0].labels.bincount().tolist() == [30, 10]
    assert len(whole[0]) == 640
    assert [part.names for part in limited[1:]] == [part.names for part in whole[1:]]


def test_a_class_of_one_image_trains_with_a_warning():
    with pytest.warns(InputWarning, match="only one image of 'b'"):
        train = split(image_set([0] * 30 + [1]), limit=2)[0]
    assert train.labels.tolist() == [0, 1]


def test_five_images_are_the_fewest():
    assert [len(part) for part in split(image_set([0, 0, 0, 1, 1]))] == [2, 1, 1, 1]


@pytest.mark.parametrize(
    ("images", "limit", "message"),
    [
        (image_set([1] * 50), None, "only one class, 'b'"),
        (image_set([0, 0, 1, 1]), None, "too small"),
        (image_set([0, 1] * 50, [0] * 100), None, "1 independent unit"),
        (image_set([0, 1, 2] * 50), 2, "--limit 2"),
    ],
)
def test_what_cannot_be_split_gets_a_message(images, limit, message):
    with pytest.raises(InputError, match=message):
        split(images, limit=limit)


@pytest.mark.parametrize("count", [0, 1, 3, 50, 101, 500])
def test_a_stratified_part_has_the_exact_count(count):
    images = image_set([0] * 80 + [1] * 20 + [2])
    for candidate in (images, replace(images, labels=None)):
        part = stratified_part(candidate, count, "test")
        assert len(part) == min(count, 101)
        assert torch.equal(part, part.unique())
    assert len(images.labels[stratified_part(images, count, "test")].unique()) == min(count, 3)


def test_both_copies_of_an_image_under_two_labels_are_found():
    images = image_set([0, 1, 0, 1])
    copied = replace(images, images=images.images.subset([0, 0, 2, 3]))
    assert under_two_labels(copied).tolist() == [True, True, False, False]


def test_the_fingerprint_sees_everything_but_names():
    images = image_set([0, 1])
    changes = [
        {},
        {"images": images.images.subset([1, 0])},
        {"images": Pixels.of(images.images[:].reshape(2, 1, 1, 4))},
        {"labels": torch.tensor([1, 0])},
        {"labels": None},
        {"classes": tuple("abce")},
        {"units": torch.tensor([0, 0])},
        {"groups": torch.tensor([0, 1])},
    ]
    assert len({replace(images, **change).fingerprint() for change in changes}) == len(changes)
    assert replace(images, names=("x", "y")).fingerprint() == images.fingerprint()


def test_channel_statistics_match_numpy_and_never_give_zero():
    pixels = np.random.default_rng(0).integers(256, size=(9, 3, 400, 400), dtype=np.uint8)
    pixels[:, 2] = 51
    mean, std = channel_statistics(torch.from_numpy(pixels))
    assert mean == pytest.approx(pixels.mean(axis=(0, 2, 3)) / 255)
    assert std == pytest.approx([*pixels.std(axis=(0, 2, 3))[:2] / 255, 1 / 255])
