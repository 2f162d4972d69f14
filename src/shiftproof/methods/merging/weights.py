"""Means of state dicts."""

from collections.abc import Mapping, Sequence
from numbers import Real
from statistics import median

import torch
from torch import Tensor

from shiftproof.core.errors import InputError
from shiftproof.core.text import a_few
from shiftproof.models.weight_files import State, plain_key

_LEAST_SIZE = 64  # In a smaller tensor, a correlation may be chance.


def interpolate(state_a: State, state_b: State, alpha: float) -> dict[str, Tensor]:
    """(1 − α)·a + α·b, as a new state dict with the keys, dtypes and devices of `state_a`.

    α = 0 and α = 1 give the inputs bit for bit. Floats, running statistics included, are mixed
    in at least float32. Integers and booleans come from the nearer end, and at 0.5 from `state_a`.
    Tied weights stay tied. A `module.` or `_orig_mod.` in front of a key is ignored.

    Raises:
        InputError: If keys or shapes differ. The message names them.
    """
    check_alpha(alpha)
    return _mean([state_a, state_b], [1 - float(alpha), float(alpha)])


def average(states: Sequence[State]) -> dict[str, Tensor]:
    """The plain mean of state dicts, a soup, by the rules of `interpolate`."""
    if isinstance(states, Mapping) or not states:
        raise InputError("Give a list of at least one state dict.")
    return _mean(states, [1 / len(states)] * len(states))


def check_alpha(alpha: object) -> None:
    if isinstance(alpha, bool) or not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1):
        raise InputError(f"alpha must be from 0 to 1, got {alpha!r}. Try 0.5.")


def kinship(state_a: State, state_b: State) -> float:
    """The median correlation of two networks' weight matrices.

    It is near 1 for two fine-tunings of one network, and near 0 for two separate starts.
    """
    pairs = zip(*(state.values() for state in _aligned([state_a, state_b])), strict=True)
    correlations = [
        float(torch.stack([a.flatten(), b.flatten().to(a)]).float().corrcoef()[0, 1].nan_to_num(1))
        for a, b in pairs
        if a.is_floating_point() and a.ndim > 1 and a.numel() >= _LEAST_SIZE
    ]
    return median(correlations or [1.0])


def _mean(states: Sequence[State], shares: Sequence[float]) -> dict[str, Tensor]:
    aligned = _aligned(states)
    mixed: dict[object, Tensor] = {}
    result = {}
    for key in states[0]:
        tensors = [state[plain_key(key)].detach() for state in aligned]
        # Tied in every input, that is: weights tied in only some may have different means.
        place = tuple((t.device, t.data_ptr(), t.shape, t.stride(), t.dtype) for t in tensors)
        if place not in mixed:
            mixed[place] = _mix(tensors, shares)
        result[key] = mixed[place]
    return result


def _mix(tensors: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    first, most = tensors[0], max(shares)
    if most == 1 or not (first.is_floating_point() or first.is_complex()):
        return tensors[shares.index(most)].to(first, copy=True)
    if all(torch.equal(first, other.to(first.device)) for other in tensors[1:]):
        return first.clone()  # What was frozen gets no rounding error.
    precise = torch.promote_types(first.dtype, torch.float32)
    total = torch.zeros_like(first, dtype=precise)
    for tensor, share in zip(tensors, shares, strict=True):
        total.add_(tensor.to(total), alpha=share)
    return total.to(first.dtype)


def _aligned(states: Sequence[State]) -> list[dict[str, Tensor]]:
    """Each state under plain keys, in the order of the first."""
    for state in states:
        if not (isinstance(state, Mapping) and all(map(torch.is_tensor, state.values()))):
            raise InputError("Give state dicts, as model.state_dict() returns: names to tensors.")
    plain = [{plain_key(key): tensor for key, tensor in state.items()} for state in states]
    if any(len(own) != len(state) for own, state in zip(plain, states, strict=True)):
        raise InputError("A state dict holds one key both with and without `module.` in front.")
    first = plain[0]
    for other in plain[1:]:
        if lone := sorted(first.keys() ^ other.keys()):
            raise InputError(
                f"The models do not fit together: only one of them has {a_few(lone)}. "
                "Merge models of one architecture."
            )
        for key, tensor in first.items():
            if tensor.shape != other[key].shape:
                raise InputError(
                    f"The models do not fit together: {key!r} has shape {tuple(tensor.shape)} in "
                    f"one and {tuple(other[key].shape)} in another. Merge models of one "
                    "architecture, with the same classes."
                )
            if tensor.is_floating_point() != other[key].is_floating_point():
                raise InputError(
                    f"The models do not fit together: {key!r} is {tensor.dtype} in one and "
                    f"{other[key].dtype} in another. Merge them before quantising."
                )
    return [{key: state[key] for key in first} for state in plain]
