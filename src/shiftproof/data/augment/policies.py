"""TrivialAugment and AugMix, with the operations and ranges of `torchvision.transforms.v2`.

Both take uint8 (N, C, H, W) on any device and a CPU generator, and return new uint8 images.
"""

import math

import numpy as np
import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.transfer import send
from shiftproof.data.augment.operations import Operation, apply_operations, pieces
from shiftproof.data.augment.tone import to_levels

# Each operation's mildest and strongest magnitude. A range that starts at 0 takes either sign.
Ranges = dict[Operation, tuple[float, float]]

TRIVIAL_BINS = 31
AUGMIX_BINS = 10

_LIKE_CORRUPTIONS = (
    Operation.BRIGHTNESS,
    Operation.COLOUR,
    Operation.CONTRAST,
    Operation.SHARPNESS,
)
_TRIVIAL_RANGES: Ranges = {
    Operation.IDENTITY: (0, 0),
    Operation.SHEAR_X: (0, 0.99),
    Operation.SHEAR_Y: (0, 0.99),
    Operation.TRANSLATE_X: (0, 32),
    Operation.TRANSLATE_Y: (0, 32),
    Operation.ROTATE: (0, 135),
    Operation.POSTERIZE: (8, 2),
    Operation.SOLARIZE: (1, 0),
    Operation.AUTOCONTRAST: (0, 0),
    Operation.EQUALIZE: (0, 0),
    **dict.fromkeys(_LIKE_CORRUPTIONS, (0, 0.99)),
}


def trivial_augment(images: Tensor, generator: torch.Generator) -> Tensor:
    """Give each image one of 14 operations at one of 31 strengths, all equally likely.

    The "wide" space of Müller and Hutter 2021, "TrivialAugment: Tuning-free Yet State-of-the-Art
    Data Augmentation".
    """
    table = _magnitude_table(_TRIVIAL_RANGES, TRIVIAL_BINS)
    operations, magnitudes = _draw(table, len(images), generator)
    return apply_operations(images, operations, magnitudes, "nearest")


def augmix(
    images: Tensor,
    generator: torch.Generator,
    *,
    severity: int = 3,
    width: int = 3,
    depth: int | None = None,
    alpha: float = 1.0,
    all_ops: bool = False,
) -> Tensor:
    """m * image + (1 − m) * sum_i w_i * chain_i(image), rounded to the nearest level.

    Each image has its own chains of random operations, m ~ Beta(alpha, alpha) and
    w ~ Dirichlet(alpha). Hendrycks et al. 2020, "AugMix: A Simple Data Processing Method to
    Improve Robustness and Uncertainty".

    Args:
        severity: Magnitudes come from the mildest `severity` of 10 strengths.
        width: The number of chains.
        depth: Operations in a chain; None draws 1, 2 or 3 for each chain.
        all_ops: Add brightness, colour, contrast and sharpness. The paper leaves them out
            because they overlap the test corruptions.
    """
    check_augmix(severity=severity, width=width, depth=depth, alpha=alpha)
    table = _magnitude_table(_augmix_ranges(*images.shape[2:], all_ops=all_ops), AUGMIX_BINS)
    table = {operation: strengths[:severity] for operation, strengths in table.items()}
    images = images.contiguous()
    chains = images.repeat(width, 1, 1, 1)
    fewest, most = (1, 3) if depth is None else (depth, depth)
    depths = torch.randint(fewest, most + 1, (len(chains),), generator=generator)
    for link in range(most):
        operations, magnitudes = _draw(table, len(chains), generator)
        operations.masked_fill_(depths <= link, Operation.IDENTITY)
        chains = apply_operations(chains, operations, magnitudes, "bilinear")
    weights = send(_mixing_weights(len(images), width, alpha, generator), images.device)
    return _mix([images, *chains.view(width, *images.shape)], weights)


def check_augmix(*, severity: int, width: int, depth: int | None, alpha: float) -> None:
    """Raise an `InputError` for settings that `augmix` cannot use."""
    if not 1 <= severity <= AUGMIX_BINS:
        raise InputError(f"augmix.severity must be 1 to {AUGMIX_BINS}, got {severity}. Try 3.")
    if width < 1:
        raise InputError(f"augmix.width must be 1 or more, got {width}. Try 3.")
    if depth is not None and depth < 1:
        raise InputError(f"augmix.depth must be 1 or more, got {depth}. Leave it out for 1 to 3.")
    if not 0 < alpha < math.inf:
        raise InputError(f"augmix.alpha must be finite and above 0, got {alpha}. Try 1.")


def _augmix_ranges(height: int, width: int, *, all_ops: bool) -> Ranges:
    ranges: Ranges = {
        Operation.SHEAR_X: (0, 0.3),
        Operation.SHEAR_Y: (0, 0.3),
        Operation.TRANSLATE_X: (0, width / 3),
        Operation.TRANSLATE_Y: (0, height / 3),
        Operation.ROTATE: (0, 30),
        Operation.POSTERIZE: (4, 0),
        Operation.SOLARIZE: (1, 0),
        Operation.AUTOCONTRAST: (0, 0),
        Operation.EQUALIZE: (0, 0),
    }
    if all_ops:
        ranges.update(dict.fromkeys(_LIKE_CORRUPTIONS, (0, 0.9)))
    return ranges


def _magnitude_table(ranges: Ranges, bins: int) -> dict[Operation, Tensor]:
    """For each operation (bins, 2): its magnitudes from mild to strong, under either sign."""
    table = {}
    for operation, (mildest, strongest) in ranges.items():
        steps = torch.linspace(mildest, strongest, bins)
        table[operation] = torch.stack([steps, -steps if mildest == 0 else steps], dim=1)
    return table


def _draw(
    table: dict[Operation, Tensor], count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """`count` operations and their magnitudes, uniformly from the table."""
    magnitudes = torch.stack(list(table.values())).flatten(1)
    row = torch.randint(len(table), (count,), generator=generator)
    column = torch.randint(magnitudes.shape[1], (count,), generator=generator)
    return torch.tensor(list(table))[row], magnitudes[row, column]


def _mixing_weights(count: int, width: int, alpha: float, generator: torch.Generator) -> Tensor:
    """(count, 1 + width): the share of the untouched image, then of each chain."""
    # PyTorch's Beta and Dirichlet take no generator, so ours seeds NumPy's.
    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    untouched = rng.beta(alpha, alpha, (count, 1))
    chains = rng.dirichlet([alpha] * width, count)
    return torch.from_numpy(np.hstack([untouched, (1 - untouched) * chains])).float()


def _mix(versions: list[Tensor], weights: Tensor) -> Tensor:
    """The sum of K uint8 batches under (N, K) weights whose rows add up to 1."""
    mixed = torch.empty_like(versions[0])
    for piece in pieces(mixed):
        total = torch.zeros_like(mixed[piece], dtype=torch.float32)
        for version, shares in zip(versions, weights[piece].T, strict=True):
            total.addcmul_(version[piece].float(), shares.view(-1, 1, 1, 1))
        mixed[piece] = to_levels(total.round_())
    return mixed
