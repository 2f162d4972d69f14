"""What a model keeps of the images that it has met: enough to know them again, not to show them.

A fingerprint is 28 characters: 40 bits of the image's digest, which find an exact copy, and the
signs of 128 random projections of its detail at 16 × 16 (Charikar 2002), which survive re-encoding
and resizing, but not a crop. A declared unit's fingerprint is a digest of its name.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Collection

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.data.alignment import blurred, luma
from shiftproof.data.class_names import match_key
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels

_DIGEST_BYTES, _BITS, _SIDE = 5, 128, 16
_DIGEST_ONLY = 16  # Up to 0.2, a fingerprint was this many hex digits of the digest.
_SMALLEST_SIDE = 8
_MOST_APART = 0.1  # of the bits
_LOOKALIKE, _MOST_OF_LOOKALIKE = 13, 0.33
"""Images of one scene share most bits, so a copy must be far nearer than the 13th nearest is."""
_SLACK = 2 / _BITS
_PAIRS_AT_ONCE = 2**24


def fingerprints(images: Pixels) -> frozenset[str]:
    """One for each distinct image."""
    hashes = np.packbits(_bits(images).numpy(), axis=1)
    return frozenset(
        b64encode(digest[:_DIGEST_BYTES] + own.tobytes()).decode()
        for digest, own in zip(images.digests(), hashes, strict=True)
    )


def fingerprints_with_units(images: ImageSet) -> frozenset[str]:
    return fingerprints(images.images) | unit_fingerprints(images)


def unit_fingerprints(images: ImageSet) -> frozenset[str]:
    """One for each declared unit."""
    return frozenset(map(_of_unit, set(images.unit_names) - {""}))


def units_among(known: Collection[str], images: ImageSet) -> Tensor:
    """(N,) bool: the images whose declared units' fingerprints are `known`."""
    met = {name for name in set(images.unit_names) if name and _of_unit(name) in known}
    return torch.tensor([name in met for name in images.each_unit_name()], dtype=torch.bool)


def exactly_among(known: Collection[str], images: Pixels) -> Tensor:
    """(N,) bool: the images whose fingerprints are `known`."""
    digests = {_decoded(own)[:_DIGEST_BYTES] for own in known}
    found = [digest[:_DIGEST_BYTES] in digests for digest in images.digests()]
    return torch.tensor(found, dtype=torch.bool)


def nearly_among(known: Collection[str], images: Pixels, *, mirrored: bool = False) -> Tensor:
    """(N,) bool: the images, or their mirror images, that are re-encoded copies of `known` ones."""
    stored = b"".join(_decoded(own)[_DIGEST_BYTES:] for own in known if len(own) > _DIGEST_ONLY)
    if not stored or not len(images) or min(images.shape[2:]) < _SMALLEST_SIDE:
        return torch.zeros(len(images), dtype=torch.bool)
    theirs, found = _signs(stored).view(-1, _BITS), []
    for bits in _bits(images, mirrored).split(max(1, _PAIRS_AT_ONCE // len(theirs))):
        apart = (1 - (2 * bits.float() - 1) @ theirs.T / _BITS) / 2
        nearest = apart.amin(dim=1)
        is_near = nearest <= _MOST_APART
        usual = F.pad(apart[is_near], (0, _LOOKALIKE), value=0.5).kthvalue(_LOOKALIKE).values
        is_near[is_near.clone()] = nearest[is_near] + _SLACK < _MOST_OF_LOOKALIKE * usual
        found.append(is_near)
    return torch.cat(found)


def _of_unit(name: str) -> str:
    """In the form of a digest alone, which no search for near-copies reads."""
    return hashlib.sha256(f"unit {match_key(name)}".encode()).hexdigest()[:_DIGEST_ONLY]


def _decoded(fingerprint: str) -> bytes:
    return (b64decode if len(fingerprint) > _DIGEST_ONLY else bytes.fromhex)(fingerprint)


def _signs(packed: bytes) -> Tensor:
    return 2 * torch.from_numpy(np.unpackbits(np.frombuffer(packed, np.uint8))).float() - 1


def _bits(images: Pixels, mirrored: bool = False) -> Tensor:
    """(N, 128) bool. Models store these, so no step here may change."""
    # From a hash, since a library's random numbers may differ between its versions.
    directions = _signs(hashlib.shake_256(b"shiftproof").digest(_SIDE**2 * _BITS // 8))
    found = [torch.empty(0, _BITS, dtype=torch.bool)]
    for piece in images.pieces():
        grey = luma(piece.flip(3) if mirrored else piece)
        if min(grey.shape[2:]) < _SIDE:
            grey = F.interpolate(grey, (_SIDE, _SIDE), mode="bilinear", antialias=True)
        detail = blurred(grey, _SIDE, 0.6) - blurred(grey, _SIDE, 1.4)
        detail = F.softshrink(detail, 0.01)  # A flat image has only rounding errors.
        # Faint texture must count beside the strong outline that images of one kind share.
        detail /= (blurred(detail.square(), _SIDE, 2.0) + 1).sqrt()
        found.append(detail.flatten(1) @ directions.view(-1, _BITS) > 0)
    return torch.cat(found)
