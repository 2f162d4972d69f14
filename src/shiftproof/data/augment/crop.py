"""The random shift and flip of every training step."""

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.transfer import send


def shift_and_flip(
    images: Tensor, generator: torch.Generator, *, shift: int, flip: bool | Tensor
) -> Tensor:
    """Reflect-pad each image by `shift`, crop it at random, and flip half of them if `flip`.

    Args:
        images: (N, C, H, W). A side shorter than the shift is mirrored as often as it takes.
        generator: A CPU generator.
        flip: May also be (N,) booleans, on the images' device, that say which to flip.

    Returns:
        A new tensor of the same shape, in channels-last memory.
    """
    if shift < 0:
        raise InputError(f"shift must be 0 or more pixels, got {shift}. Try 4 for 32-px images.")
    count, _, height, width = images.shape
    down, across = torch.randint(-shift, shift + 1, (2, count, 1), generator=generator)
    rows = _mirror(torch.arange(height) + down, height)
    columns = _mirror(torch.arange(width) + across, width)
    if flip is True:
        flip = torch.randint(2, (count,), generator=generator, dtype=torch.bool)
    rows, columns = send(rows, images.device), send(columns, images.device)
    if isinstance(flip, Tensor):
        columns = torch.where(send(flip, images.device)[:, None], columns.flip(1), columns)
    return _take(images, rows, columns)


def _mirror(positions: Tensor, size: int) -> Tensor:
    """Fold positions into [0, size), without repeating the edge: −1 becomes 1."""
    period = max(2 * (size - 1), 1)
    positions = positions % period
    return torch.minimum(positions, period - positions)


def _take(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """result[n, c, y, x] = images[n, c, rows[n, y], columns[n, x]].

    Rows are copied whole, which is nearly free. One gather within the rows then picks the
    columns and interleaves the channels, so no index is as large as the batch.
    """
    count, channels, height, width = images.shape
    image = torch.arange(count, device=images.device)[:, None]
    channel = torch.arange(channels, device=images.device)
    if images.is_contiguous(memory_format=torch.channels_last):
        lines = images.permute(0, 2, 3, 1).reshape(-1, width * channels)
        line_index = image * height + rows
        value_index = columns[..., None] * channels + channel
    else:
        lines = images.reshape(-1, width)
        line_index = (image * channels * height + rows)[..., None] + channel * height
        value_index = columns[..., None] + channel * width
    lines = lines.index_select(0, line_index.flatten())
    lines = lines.view(count, height, width * channels)
    value_index = value_index.flatten(1)[:, None].expand_as(lines)
    return lines.gather(2, value_index).view(count, height, width, channels).permute(0, 3, 1, 2)
