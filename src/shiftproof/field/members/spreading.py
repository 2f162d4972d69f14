"""The backbones' pass on a pool of workers. They are sent pixels, and send features back."""

import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftproof.core.errors import InputError, unsaid
from shiftproof.core.progress import Advance
from shiftproof.data.pixels import Pixels
from shiftproof.features.backbones import Frozen
from shiftproof.features.extractor import Extractor
from shiftproof.field.members import planning
from shiftproof.jobs.pools import Pool, working_in
from shiftproof.training.hardware import choose_device

_BATCHES_IN_A_JOB = 4
_ALIKE = 0.99  # The cosine that rounding on another processor leaves.


def filling(pool: Pool, frozen: Frozen, one: Pixels) -> Callable[[Pixels, Advance], None]:
    """A function that puts the features of images into the cache. `one` checks the workers."""
    assert frozen.load_again is not None
    known = one[:].numpy(), frozen.extractor.features(one).values[0]
    # With a key of its own, since a worker keeps its last network, and files may change.
    request = pickle.dumps((_Request(frozen.load_again, *known), uuid.uuid4()))
    return partial(_fill, pool, frozen, request)


def _fill(pool: Pool, frozen: Frozen, request: bytes, images: Pixels, advance: Advance) -> None:
    """A few jobs for each worker at a time, so that the memory does not grow with the images."""
    size = _BATCHES_IN_A_JOB * frozen.extractor.batch_size

    def compute(rows: list[int]) -> Tensor:
        parts = images.subset(rows).split(size)
        jobs = [partial(_features, request, Path.cwd(), part.numpy()) for part in parts]
        done = dict(pool.finished(jobs))
        if any(found is None for found in done.values()):
            raise InputError(
                f"One worker after another died on {planning.title(frozen.name)}, perhaps for lack "
                "of memory. Run the command again with fewer workers; it goes on from here."
            )
        return torch.from_numpy(np.concatenate([done[index] for index in range(len(jobs))]))

    frozen.extractor.cache.fill(images.digests(), compute, size * max(1, pool.size), advance)


@dataclass(frozen=True, eq=False)
class _Request:
    """A worker loads the backbone itself, and must find these `features` for this `image`."""

    load: Callable[[torch.device], Frozen]
    image: NDArray[np.uint8]
    features: NDArray[np.float32]


def _features(
    request: bytes, directory: Path, images: NDArray[np.uint8], device: str | None
) -> NDArray[np.float32]:
    with working_in(directory):
        return _extractor(request, device).uncached(Pixels.of(images)).values


@lru_cache(maxsize=1)
def _extractor(request: bytes, device: str | None) -> Extractor:
    given: _Request = pickle.loads(request)[0]
    try:
        with unsaid():
            frozen = given.load(choose_device(device))
    except InputError as error:
        raise InputError(f"A worker cannot load a backbone. {error}") from error
    found = frozen.extractor.uncached(Pixels.of(given.image)).values[0]
    if found.shape != given.features.shape or not found @ given.features >= _ALIKE:
        raise InputError(
            f"A worker's {frozen.name} gives other features than this machine's. Let all machines "
            "have the same weights and the same version of shiftproof."
        )
    return frozen.extractor
