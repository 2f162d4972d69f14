"""Turns what a metric is given into checked CPU tensors, or refuses it."""

from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shiftproof.core.errors import InputError

Values: TypeAlias = Tensor | ArrayLike

# Rounding to bfloat16 moves a probability by up to 0.4%, and by up to 3.2% through its logarithm.
SUM_TOLERANCE = 0.01
LOG_SUM_TOLERANCE = 0.04


def as_tensor(values: Values, name: str, *, dimensions: int) -> Tensor:
    """Finite real numbers, in the precision they came in, on the CPU (MPS has no float64)."""
    tensor = values.detach().cpu() if isinstance(values, Tensor) else _from_array(values, name)
    if tensor.numel() == 0:
        raise InputError(f"{name}: is empty. A metric needs at least one image.")
    if tensor.ndim != dimensions:
        expected = ("(images,)", "(images, classes)", "(members, images, classes)")[dimensions - 1]
        raise InputError(f"{name}: has shape {tuple(tensor.shape)}. Pass the shape {expected}.")
    if tensor.is_complex():
        raise InputError(f"{name}: holds complex numbers. Pass real ones.")
    if not tensor.isfinite().all():
        raise InputError(f"{name}: holds NaN or infinity. Check what produced these values.")
    return tensor


def as_scores(values: Values, name: str) -> Tensor:
    """(N,) float64."""
    return as_tensor(values, name, dimensions=1).double().contiguous()


def as_probabilities(values: Values) -> Tensor:
    """(N, K) rows that sum to 1, in their own precision but at least float32."""
    tensor = as_tensor(values, "probabilities", dimensions=2)
    tensor = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    sums = tensor.sum(dim=1, dtype=torch.float64)
    if tensor.min() < 0 or (sums - 1).abs().max() > SUM_TOLERANCE:
        raise InputError(
            "probabilities: each row must be non-negative and sum to 1. If these are logits or "
            "log-probabilities, apply softmax first."
        )
    return tensor


def as_log_probabilities(values: Values) -> Tensor:
    """(N, K) float64 rows whose exponentials sum to 1."""
    tensor = as_tensor(values, "log_probabilities", dimensions=2).double()
    if tensor.logsumexp(dim=1).abs().max() > LOG_SUM_TOLERANCE:
        raise InputError(
            "log_probabilities: the exponentials of each row must sum to 1. Apply log_softmax to "
            "logits, or log to probabilities."
        )
    return tensor


def as_classes(
    values: Values, name: str, *, images: int | None = None, classes: int | None = None
) -> Tensor:
    """(N,) int64 class indices; `images` fixes N and `classes` bounds the indices."""
    tensor = as_scores(values, name)
    if images is not None and len(tensor) != images:
        raise InputError(f"{name}: has {len(tensor)} values for {images} images. Pass one each.")
    wrong = (tensor != tensor.round()) | (tensor < 0)
    if classes is not None:
        wrong |= tensor >= classes
    if wrong.any():
        allowed = "from 0" if classes is None else f"from 0 to {classes - 1}"
        raise InputError(
            f"{name}: {tensor[wrong][0].item():g} is not a class. Use whole numbers {allowed}."
        )
    return tensor.long()


def as_labels(labels: Values, predictions: Tensor) -> Tensor:
    """(N,) int64: one of the K classes for each row of the (N, K) predictions."""
    images, classes = predictions.shape
    return as_classes(labels, "labels", images=images, classes=classes)


def _from_array(values: ArrayLike, name: str) -> Tensor:
    try:
        # Through NumPy, so that Python's floats stay float64. The copy is one PyTorch can share:
        # writable, and with no negative strides.
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name}: is not an array of numbers. Pass one tensor, one NumPy array, or a list of "
            "numbers or of equally long rows."
        ) from error


def as_rate(value: object, name: str) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name}: must be a fraction above 0 and below 1, got {value!r}.")
    return float(value)


def as_count(value: object, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name}: must be a whole number of at least 1, got {value!r}.")
    return int(value)
