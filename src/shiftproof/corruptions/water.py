"""The shading of spatter's water drops. Each step follows the OpenCV function that it names."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from shiftproof.corruptions.filters import correlate, quantise

BOX = np.ones((3, 3))
SOBEL = np.array([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
EMBOSS = np.array([[-2.0, -1, 0], [-1, 1, 1], [0, 1, 2]])
TAN_22_5 = 13573 / 2**15  # OpenCV's fixed-point value.
WEAK_EDGE, STRONG_EDGE = 50, 150
FARTHEST = 20
# (rows, columns, length) of the moves that measure distance, each also taken backwards.
CHAMFER_MOVES = (
    *((0, 1, 1.0), (1, 0, 1.0), (1, 1, 1.4), (1, -1, 1.4)),
    *((1, 2, 2.1969), (1, -2, 2.1969), (2, 1, 2.1969), (2, -1, 2.1969)),
)


def water_layer(liquid: Tensor) -> Tensor:
    """Whole levels (N, 1, H, W), zero where dry -> the drops' brightness in [0, 1]."""
    distance = quantise(correlate(edge_distance(canny(liquid)), BOX) / 9)
    relief = correlate(equalise(distance), EMBOSS).clamp_(0, 255)
    shine = correlate(relief, BOX).div_(9).round_().mul_(liquid)
    return shine / shine.amax(dim=(2, 3), keepdim=True).clamp_(min=1)


def canny(planes: Tensor) -> Tensor:
    """Where the edges are: `Canny` with a 3 × 3 Sobel filter and the L1 norm."""
    height, width = planes.shape[2:]
    across, down = correlate(planes, SOBEL, "edge"), correlate(planes, SOBEL.T, "edge")
    magnitude = across.abs() + down.abs()
    padded = F.pad(magnitude, [1] * 4)

    def lead_over(row: int, column: int) -> Tensor:
        return magnitude - padded[:, :, 1 + row :, 1 + column :][:, :, :height, :width]

    # An edge is a peak along the gradient. On the axes, the first of two equal pixels wins.
    horizontal = down.abs() < TAN_22_5 * across.abs()
    vertical = down.abs() > (TAN_22_5 + 2) * across.abs()
    diagonal, falling = ~(horizontal | vertical), across * down > 0
    peaks = (
        (horizontal & (lead_over(0, -1) > 0) & (lead_over(0, 1) >= 0))
        | (vertical & (lead_over(-1, 0) > 0) & (lead_over(1, 0) >= 0))
        | (diagonal & falling & (lead_over(-1, -1) > 0) & (lead_over(1, 1) > 0))
        | (diagonal & ~falling & (lead_over(-1, 1) > 0) & (lead_over(1, -1) > 0))
    )
    return _joined_to(peaks & (magnitude > STRONG_EDGE), peaks & (magnitude > WEAK_EDGE))


def _joined_to(strong: Tensor, weak: Tensor) -> Tensor:
    """The 8-connected parts of `weak` that hold a pixel of `strong`."""
    # An empty row under each plane keeps them apart when they are labelled as one image.
    parted = F.pad(weak, [0, 0, 0, 1]).numpy()
    labels, count = ndimage.label(parted.reshape(-1, weak.shape[3]), BOX)
    labels = labels.reshape(parted.shape)[:, :, :-1]
    kept = np.zeros(count + 1, dtype=bool)
    kept[labels[strong.numpy()]] = True
    return torch.from_numpy(kept.take(labels))


def edge_distance(edges: Tensor) -> Tensor:
    """The distance to the nearest edge, at most 20: `distanceTransform` with a 5 × 5 mask."""
    height, width = edges.shape[2:]
    # With the batch as the last axis, small images still give long runs of memory.
    distance = (~edges[:, 0]).permute(1, 2, 0).contiguous().float().mul_(FARTHEST).numpy()
    # A path's moves can be taken in any order, so each kind is spent in turn: 1, 2, 4... at once.
    for rows, columns, length in CHAMFER_MOVES:
        while length < FARTHEST and rows < height and abs(columns) < width:
            left, right = max(-columns, 0), max(columns, 0)
            upper = distance[: height - rows, left : width - right]
            lower = distance[rows:, right : width - left]
            np.minimum(upper, lower + length, out=upper)
            np.minimum(lower, upper + length, out=lower)
            rows, columns, length = 2 * rows, 2 * columns, 2 * length
    return torch.from_numpy(distance).permute(2, 0, 1)[:, None].contiguous()


def equalise(planes: Tensor) -> Tensor:
    """Spread each plane's levels over 0..255: `equalizeHist`. A flat plane stays as it is."""
    levels = planes.flatten(1).long()
    histogram = levels.new_zeros(len(levels), 256).scatter_add_(1, levels, torch.ones_like(levels))
    darkest = levels.amin(dim=1, keepdim=True)
    above_darkest = (histogram.cumsum(dim=1) - histogram.gather(1, darkest)).float()
    total = above_darkest[:, -1:]
    scale = torch.full_like(total, 255) / total
    table = torch.where(total > 0, (above_darkest * scale).round(), darkest)
    return table.gather(1, levels).view(planes.shape)
