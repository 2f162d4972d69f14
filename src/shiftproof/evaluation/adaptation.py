"""Estimate the batch-norm statistics again, on unlabelled images (Schneider et al. 2020)."""

import copy
import math

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.seeds import generator
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Images
from shiftproof.evaluation.logits import compute_logits
from shiftproof.models.backbone import Backbone
from shiftproof.models.classifier import Classifier
from shiftproof.models.readouts import POOLED

_BATCH = 64
_PRIOR = 16  # The old statistics count as this many images, which steadies a small sample.
_MOST_PER_HALF = 256

_BatchNorm = nn.modules.batchnorm._BatchNorm


def check_adaptable(model: nn.Module, name: str) -> None:
    if any(isinstance(x, Backbone) and x.readout != POOLED for x in model.modules()):
        raise InputError(
            f"{name} comes from `auto`, whose head fits only the features as they are. Run "
            "`shiftproof auto` with these images as --field."
        )
    if not _batch_norms(model):
        raise InputError(
            f"{name} has no batch norm, so it has no statistics to adapt. That takes a "
            "convolutional network, such as resnet18.a1_in1k."
        )


@torch.no_grad()
def adapt_statistics(model: Classifier, images: Images) -> None:
    """In place, from at least two uint8 images (N, C, H, W). No weight changes."""
    layers = _batch_norms(model)
    before = [(copy.deepcopy(layer.state_dict()), layer.momentum) for layer in layers]
    model.eval()
    for layer in layers:
        layer.reset_running_stats()
        layer.momentum = None  # A plain mean of the batches.
        layer.training = True
    # Shuffled, since files are often sorted by class, and in equal batches.
    order = torch.randperm(len(images), generator=generator(0, "adaptation"))
    for rows in order.tensor_split(math.ceil(len(images) / _BATCH)):
        model.member_logits(images[rows].to(model.device))
    for layer, (state, momentum) in zip(layers, before, strict=True):
        was_run = bool(layer.num_batches_tracked)
        for name in ("running_mean", "running_var"):
            share = len(images) / (len(images) + _PRIOR) * was_run
            state[name] = state[name].lerp(layer.get_buffer(name), share)
        layer.load_state_dict(state)
        layer.momentum = momentum
    model.eval()


def adapted_logits(model: Classifier, images: ImageSet) -> Tensor | None:
    """(M, N, K): each half of the units, as seen by a model that was adapted on the other half.

    None if the set is too small to be halved.
    """
    units = images.units.unique(return_inverse=True)[1]
    shuffle = torch.randperm(int(units.max()) + 1, generator=generator(0, "halves"))
    is_first = shuffle[units] % 2 == 0
    if min(is_first.sum(), (~is_first).sum()) < 2:
        return None
    logits = torch.empty(len(model.members), len(images), len(model.classes))
    for half in (is_first, ~is_first):
        others = (~half).nonzero().flatten()
        others = others[torch.randperm(len(others), generator=generator(0, "adapted on"))]
        adapted = copy.deepcopy(model)
        adapt_statistics(adapted, images.images[others[:_MOST_PER_HALF]])
        logits[:, half] = compute_logits(adapted, images.images.subset(half))
    return logits


def _batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.track_running_stats]
