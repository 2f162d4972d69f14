import pytest
import torch

from shiftproof import InputError
from shiftproof.data.alterations import ALTERATIONS, parse_alteration
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels

N = 800
LABELS = torch.arange(N) % 4


def grey_set(labels=LABELS):
    images = Pixels.of(torch.full((N, 3, 24, 24), 102, dtype=torch.uint8))
    return ImageSet(
        images, labels, tuple("abcd"), tuple(map(str, range(N))), torch.arange(N), None, ()
    )


def test_a_long_tail_falls_geometrically_in_the_same_order_in_every_split():
    tail = parse_alteration("long-tail:ratio=8")
    train, validation = (tail.of_training(grey_set(), part) for part in ("train", "validation"))
    assert sorted(train.labels.bincount().tolist()) == [25, 50, 100, 200]
    assert torch.equal(train.labels.bincount(), validation.labels.bincount())
    assert len(tail.of_reported(grey_set(), "test")) == N
    steep = parse_alteration("long-tail:ratio=1e9").of_training(grey_set(), "train")
    assert steep.labels.bincount().min() == 1


def test_exactly_that_share_of_labels_is_wrong_and_test_labels_stay():
    noise = parse_alteration("noisy-labels:share=0.3")
    moves = (noise.of_training(grey_set(), "train").labels - LABELS) % 4
    assert moves.ne(0).sum() == 240
    assert moves.bincount()[1:].min() > 55
    assert torch.equal(noise.of_reported(grey_set(), "test").labels, LABELS)


def test_colour_goes_with_the_class_in_training_and_not_in_the_test():
    colour = parse_alteration("spurious-color:agreement=0.9")
    train, test = colour.of_training(grey_set(), "train"), colour.of_reported(grey_set(), "test")
    assert sorted(map(tuple, train.groups.bincount().view(4, 2).tolist())) == [
        *[(20, 180)] * 2,
        *[(180, 20)] * 2,
    ]
    assert test.groups.bincount().tolist() == [100] * 8
    pixels = {"red": [102, 60, 60], "blue": [60, 60, 102]}
    for image, label, group in zip(train.images[:], train.labels, train.groups, strict=True):
        name, tint = train.group_names[group].split(", ")
        assert (name, image[:, 0, 0].tolist()) == ("abcd"[label], pixels[tint])
    assert colour.of_reported(grey_set(None), "anomaly").images[:][
        :, 0, 0, 0
    ].unique().tolist() == [
        60,
        102,
    ]


def test_a_pasted_digit_gives_the_class_away_in_training_alone():
    digit = parse_alteration("pasted-digit")
    train, test = digit.of_training(grey_set(), "train"), digit.of_reported(grey_set(), "test")
    assert torch.equal(train.images[:], train.images[:][:4][LABELS])
    assert len(train.images[:].unique(dim=0)) == 4
    assert train.images[:][:, :, 8:].eq(102).all()
    assert torch.equal(test.images[:].ne(train.images[:]).flatten(1).any(dim=1).long(), test.groups)
    assert test.groups.sum() == 600


@pytest.mark.parametrize("name", ALTERATIONS)
def test_the_seed_decides_and_the_original_stays(name):
    original = grey_set()
    first, again, other = (
        parse_alteration(text)
        .of_reported(parse_alteration(text).of_training(original, "train"), "test")
        .fingerprint()
        for text in (name, f"{name}:seed=0", f"{name}:seed=1")
    )
    assert first == again != other
    assert original.fingerprint() == grey_set().fingerprint()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("longtail", "did you mean 'long-tail'"),
        ("long-tail:ratio=0.1", "at least 1"),
        ("noisy-labels:share=20", "below 1"),
        ("spurious-colour:p=1", "Its settings are seed, agreement"),
    ],
)
def test_bad_specs_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_alteration(text)
