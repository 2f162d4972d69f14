"""Whether a batch differs from the field."""

import pytest
import torch
import torch.nn.functional as F

from shiftproof.data.pixels import Pixels
from shiftproof.field.results.drift import FALSE_ALARMS, drift, looks_of


def batch(seed, change=lambda images: images, count=40):
    """The features are blind to the change."""
    draws = torch.Generator().manual_seed(seed)
    light = 0.6 + 0.3 * torch.rand(count, 1, 1, 1, generator=draws)
    images = change(light * torch.rand(count, 3, 16, 16, generator=draws))
    features = F.normalize(1 + torch.randn(count, 30, generator=draws))
    return features, looks_of(Pixels.of((255 * images).byte()))


def test_false_alarms_are_as_rare_as_stated():
    alarms = sum(
        drift(batch(2 * x, count=15), batch(2 * x + 1, count=15)).differs for x in range(300)
    )
    assert 2 <= alarms <= 1.5 * FALSE_ALARMS * 300


@pytest.mark.parametrize(
    ("change", "in_what"),
    [
        (lambda x: 0.7 * x, {"brightness"}),
        (lambda x: x * torch.tensor([1.0, 0.9, 0.8]).view(3, 1, 1), {"colour"}),
        (lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False), {"sharpness", "contrast"}),
    ],
)
def test_a_change_of_look_is_found_and_named(change, in_what):
    found = drift(batch(0), batch(1, change))
    assert found.differs
    assert found.in_what in in_what


def test_new_content_is_found_and_its_images_come_first():
    features, looks = batch(1)
    features[30:] = -features[30:]
    found = drift(batch(0), (features, looks))
    assert (found.differs, found.in_what) == (True, "content")
    assert sorted(found.oddest[:10].tolist()) == [*range(30, 40)]
