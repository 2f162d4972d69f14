"""Gives each image of a batch its own operation and magnitude, with one call for each kind."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import autocontrast, equalize

from shiftproof.core.transfer import send
from shiftproof.data.augment import geometry, tone
from shiftproof.data.augment.geometry import Interpolation

# Pixel values that a CPU works on at once, so that their float copies stay in its cache.
CPU_PIECE = 2**18


class Operation(IntEnum):
    """The geometric operations come first, so that sorting puts their images side by side."""

    SHEAR_X = 0
    SHEAR_Y = 1
    TRANSLATE_X = 2
    TRANSLATE_Y = 3
    ROTATE = 4
    BRIGHTNESS = 5
    COLOUR = 6
    CONTRAST = 7
    SHARPNESS = 8
    POSTERIZE = 9
    SOLARIZE = 10
    AUTOCONTRAST = 11
    EQUALIZE = 12
    IDENTITY = 13


_Kernel = Callable[[Tensor, Tensor], Tensor]

_MATRICES = {
    Operation.SHEAR_X: geometry.shear_x,
    Operation.SHEAR_Y: geometry.shear_y,
    Operation.TRANSLATE_X: geometry.translate_x,
    Operation.TRANSLATE_Y: geometry.translate_y,
    Operation.ROTATE: geometry.rotate,
}
_KERNELS: dict[Operation, _Kernel] = {
    Operation.BRIGHTNESS: tone.brightness,
    Operation.COLOUR: tone.colour,
    Operation.CONTRAST: tone.contrast,
    Operation.SHARPNESS: tone.sharpness,
    Operation.POSTERIZE: tone.posterize,
    Operation.SOLARIZE: tone.solarize,
    Operation.AUTOCONTRAST: lambda images, _: autocontrast(images),
    Operation.EQUALIZE: lambda images, _: equalize(images),
    Operation.IDENTITY: lambda images, _: images,
}


def apply_operations(
    images: Tensor, operations: Tensor, magnitudes: Tensor, interpolation: Interpolation
) -> Tensor:
    """Return a new, contiguous batch in which image n has been through `operations[n]`.

    Args:
        images: uint8 (N, C, H, W) on any device; C is 1 or 3.
        operations: (N,) values of `Operation`, on the CPU, so grouping never waits for a device.
        magnitudes: (N,) float32 on the CPU, in the units that `geometry` and `tone` give.
    """
    if len(images) == 0:
        return images.clone()
    height, width = images.shape[2:]
    order = operations.argsort(stable=True)
    counts = operations.bincount(minlength=len(Operation)).tolist()
    amounts = magnitudes[order].split(counts)

    matrices = torch.cat([build(amounts[op], height, width) for op, build in _MATRICES.items()])
    warp: _Kernel = partial(geometry.warp, interpolation=interpolation)
    kernels = [warp, *_KERNELS.values()]
    settings = [matrices, *(amounts[op] for op in _KERNELS)]
    grouped = _reorder(images, order)
    groups = grouped.split([len(setting) for setting in settings])

    for kernel, group, setting in zip(kernels, groups, settings, strict=True):
        for piece in pieces(group):
            group[piece] = kernel(group[piece], send(setting[piece], images.device))
    return _reorder(grouped, order.argsort())


def _reorder(images: Tensor, order: Tensor) -> Tensor:
    # On a CPU, selecting the rows of a matrix is several times faster than selecting images.
    return images.flatten(1).index_select(0, send(order, images.device)).view(images.shape)


def pieces(images: Tensor) -> Iterator[slice]:
    """Slices that cover the batch: cache-sized ones on a CPU, and a single one elsewhere."""
    size = CPU_PIECE // images.shape[1:].numel() if images.is_cpu else len(images)
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, len(images), size))
