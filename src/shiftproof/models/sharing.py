"""Saved models that have the same networks, and keep them on the disk once."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core import formats
from shiftproof.models.saved import FORMAT, NETWORK, WEIGHTS

_BACKBONE = re.compile(r"0\.backbones\.\d+\.")
_WORTH_SHARING = 10**6  # bytes


def share_networks(model: Path, others: Sequence[Path]) -> None:
    """Move each backbone into a file of its own, as a hard link where one of the `others` has it.

    Each folder stays whole, and can be moved, copied or deleted by itself.
    """
    tensors, parts = (
        formats.read_tensors(model / WEIGHTS),
        defaultdict[str, dict[str, Tensor]](dict),
    )
    for key, tensor in sorted(tensors.items()):
        if found := _BACKBONE.match(key):
            parts[found[0]][key] = tensor
    large = [x for x in parts.values() if sum(own.nbytes for own in x.values()) > _WORTH_SHARING]
    for part in large:
        digest = hashlib.sha256(repr(list(part)).encode())
        for key, tensor in part.items():
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
            del tensors[key]
        name = NETWORK.format(digest.hexdigest()[:16])
        try:
            (model / name).hardlink_to(next(x / name for x in others if (x / name).is_file()))
        except (StopIteration, OSError):  # It is the first, or the file system has no links.
            formats.write_tensors(model / name, part, FORMAT)
    if large:
        formats.write_tensors(model / WEIGHTS, tensors, FORMAT)
