import math
from collections import Counter
from functools import partial

import pytest
import torch
from torchvision.transforms import v2

from shiftproof.core.errors import InputError
from shiftproof.data.augment import policies
from shiftproof.data.augment.operations import Operation
from shiftproof.data.augment.policies import augmix, trivial_augment

each_policy = pytest.mark.parametrize("policy", [trivial_augment, partial(augmix, all_ops=True)])


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(*shape):
    return torch.randint(256, shape, generator=seeded(99), dtype=torch.uint8)


@pytest.fixture
def draws(monkeypatch):
    """Each call's operations, magnitudes and interpolation. The images pass through unchanged."""
    calls = []

    def record(images, *draw):
        calls.append(draw)
        return images

    monkeypatch.setattr(policies, "apply_operations", record)
    return calls


def assert_drawn_like(transform, space, draw, *, bins, used, size):
    """The draw has the operations, magnitudes and interpolation of torchvision's transform."""
    operations, magnitudes, interpolation = draw
    assert interpolation == getattr(transform.interpolation, "value", transform.interpolation)
    by_name = {op.name.replace("_", "").replace("COLOUR", "COLOR"): op for op in Operation}
    assert len(operations.unique()) == len(space)
    for name, (strengths, signed) in space.items():
        operation = by_name[name.upper()]
        ours = magnitudes[operations == operation]
        assert len(ours) == pytest.approx(len(operations) / len(space), rel=0.1)
        theirs = strengths(bins, *size)
        if theirs is not None:
            theirs = theirs[:used].float()
            theirs = torch.cat([theirs, -theirs]) if signed else theirs
            ours = ours.round() if operation is Operation.POSTERIZE else ours
            assert set(ours.tolist()) == set(theirs.tolist())
            assert abs(ours.mean() - theirs.mean()) < 0.1 * theirs.std()


def test_trivial_augment_draws_as_torchvision_does(draws):
    trivial_augment(noise(28_000, 1, 2, 3), seeded())
    theirs = v2.TrivialAugmentWide()
    assert_drawn_like(theirs, theirs._AUGMENTATION_SPACE, *draws, bins=31, used=31, size=(2, 3))


@pytest.mark.parametrize("all_ops", [False, True])
@pytest.mark.parametrize("severity", [3, 10])
def test_augmix_draws_as_torchvision_does(draws, severity, all_ops):
    augmix(noise(9000, 1, 6, 9), seeded(), severity=severity, depth=1, all_ops=all_ops)
    theirs = v2.AugMix()
    space = theirs._AUGMENTATION_SPACE if all_ops else theirs._PARTIAL_AUGMENTATION_SPACE
    assert_drawn_like(theirs, space, *draws, bins=10, used=severity, size=(6, 9))


@pytest.mark.parametrize(
    ("depth", "expected"), [(None, {1: 2000, 2: 2000, 3: 2000}), (1, {1: 6000}), (4, {4: 6000})]
)
def test_augmix_chain_lengths(draws, depth, expected):
    augmix(noise(3000, 1, 1, 1), seeded(), width=2, depth=depth)
    lengths = sum(operations != Operation.IDENTITY for operations, _, _ in draws)
    assert Counter(lengths.tolist()) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("alpha", [1e-6, 1.0, 1e6])
def test_augmix_of_chains_that_change_nothing_is_the_image(draws, alpha):
    images = noise(200, 3, 4, 5)
    assert torch.equal(augmix(images, seeded(), alpha=alpha), images)


@pytest.mark.parametrize("alpha", [0.2, 1.0, 5.0])
def test_augmix_weights_have_the_moments_of_beta_and_dirichlet(monkeypatch, alpha):
    # Pixel 0 is white in the image alone, and pixel k in chain k alone, so it shows that weight.
    count, versions = 8000, 255 * torch.eye(4, dtype=torch.uint8).view(4, 1, 1, 4)
    chains = versions[1:].repeat_interleave(count, dim=0)
    monkeypatch.setattr(policies, "apply_operations", lambda *_: chains)
    weights = augmix(versions[0].expand(count, 1, 1, 4), seeded(), alpha=alpha).flatten(1) / 255
    m_squared = (alpha + 1) / (2 * (2 * alpha + 1))
    w_squared = (alpha + 1) / (3 * (3 * alpha + 1))
    assert weights.mean(0).tolist() == pytest.approx([1 / 2] + 3 * [1 / 6], abs=0.015)
    assert weights.square().mean(0).tolist() == pytest.approx(
        [m_squared] + 3 * [m_squared * w_squared], rel=0.08
    )


@each_policy
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("shape", [(40, 32, 32), (40, 5, 9), (40, 1, 1), (1, 2, 7), (0, 8, 8)])
def test_any_shape_and_layout_is_kept_and_never_written(policy, channels, shape):
    shape = (shape[0], channels, *shape[1:])
    plain, last = noise(*shape), noise(*shape).contiguous(memory_format=torch.channels_last)
    result = policy(plain, seeded())
    assert (result.shape, result.dtype) == (shape, torch.uint8)
    assert torch.equal(policy(last, seeded()), result)
    assert torch.equal(plain, noise(*shape))
    assert torch.equal(last, noise(*shape))


@each_policy
def test_only_the_generator_decides(policy):
    images = noise(32, 3, 8, 8)
    state = torch.get_rng_state()
    first, again, other = (policy(images, seeded(seed)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@each_policy
def test_each_image_has_its_own_draw(policy):
    result = policy(noise(1, 3, 32, 32).expand(64, -1, -1, -1), seeded())
    assert len({image.tobytes() for image in result.numpy()}) > 40


@each_policy
def test_no_pixel_is_read_back_from_the_device(policy):
    # Meta tensors hold no values, so any read fails.
    images = noise(128, 3, 8, 8).to("meta")
    result = policy(images, seeded())
    assert (result.shape, result.device) == (images.shape, images.device)


@pytest.mark.parametrize(
    ("name", "value"),
    [("severity", 0), ("severity", 11), ("width", 0), ("depth", 0)]
    + [("alpha", alpha) for alpha in (0, math.inf, math.nan)],
)
def test_bad_augmix_settings_are_refused(name, value):
    with pytest.raises(InputError, match=f"augmix.{name} must be"):
        augmix(noise(1, 3, 8, 8), seeded(), **{name: value})
