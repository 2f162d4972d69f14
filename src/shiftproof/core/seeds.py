"""Randomness keyed by (seed, purpose, step).

No draw depends on an earlier one, so adding a method never moves another method's draws.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def derive_seed(seed: int, purpose: str, step: int = 0) -> int:
    """A 63-bit seed that is the same on every machine and in every process."""
    digest = hashlib.blake2b(f"{seed}/{purpose}/{step}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def generator(seed: int, purpose: str, step: int = 0) -> torch.Generator:
    """A CPU generator. Draw with it and move the result, so every device sees the same values."""
    return torch.Generator().manual_seed(derive_seed(seed, purpose, step))


@contextmanager
def global_seed(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch's global generators inside the block, and put them back after it.

    Weight initialisation and dropout take no generator, so they are keyed this way.
    """
    if device is None or device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
        return
    with torch.random.fork_rng(devices=[device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)
        yield
