"""How an ensemble's members differ: in what they look at, and in what they say."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation.logits import batch_size
from shiftproof.metrics import uncertainty
from shiftproof.models.classifier import Classifier


def input_gradients(model: Classifier, images: Tensor, labels: Tensor) -> Tensor | None:
    """(M, N, C, H, W): each member's true-class logit, derived by the normalised uint8 images.

    None if the network cuts the gradient off, as a backbone under `no_grad` does.
    """
    model.eval()
    std, size = model.normalise.std, max(1, batch_size(model) // 2)
    batches = list(zip(images.split(size), labels.to(std.device).split(size), strict=True))
    gradients = []
    for member, (some_images, some_labels) in itertools.product(model.members, batches):
        with torch.enable_grad():
            leaf = (some_images.to(std.device) / 255).requires_grad_()
            chosen = member(model.network_inputs(leaf)).gather(1, some_labels[:, None]).sum()
            (gradient,) = torch.autograd.grad(chosen, leaf, allow_unused=True)
        if gradient is None:
            return None
        gradients.append((gradient * std).cpu())
    return torch.cat(gradients).unflatten(0, (len(model.members), len(images)))


def gradient_diversity(gradients: Tensor, metric: Spectrum | None = None) -> float:
    """The mean of 1 − cos between two members' gradients (M, N, …), plain or in `metric`."""
    across, first, second = _pairwise_products(gradients, metric)
    return 1 - (across / (first.clamp_min(1e-30) * second.clamp_min(1e-30)).sqrt()).mean().item()


def gradient_distance(gradients: Tensor, metric: Spectrum | None) -> float:
    """The mean squared distance in `metric` between two members' gradients of unit length.

    FoRDE's loss enlarges this. It can grow while the angle between the gradients does not.
    """
    across, first, second = _pairwise_products(gradients, metric)
    return (first + second - 2 * across).mean().item()


def _pairwise_products(gradients: Tensor, metric: Spectrum | None) -> tuple[Tensor, ...]:
    """a·b, a·a and b·b, each (N, pairs), for the unit gradients a and b of two members."""
    points = F.normalize(gradients.flatten(2).transpose(0, 1), dim=2, eps=1e-30)
    weighted = points if metric is None else metric.weigh(points.to(metric.eigenvalues.device))
    dots = (points @ weighted.cpu().mT).double()
    first, second = torch.triu_indices(len(gradients), len(gradients), offset=1)
    return dots[:, first, second], dots[:, first, first], dots[:, second, second]


def epistemic_uncertainty(logits: Tensor) -> float:
    """The entropy of the members' mean prediction less their mean entropy, in nats, on average."""
    return uncertainty(logits.double().softmax(dim=2))["epistemic"].mean().item()


def accuracy_by_members(logits: Tensor, labels: Tensor) -> Tensor:
    """(M,): the accuracy of 1, 2, … M members, averaged over M subsets that use all equally."""
    probabilities = logits.softmax(dim=2)
    right = [
        probabilities.roll(-first, dims=0).cumsum(dim=0).argmax(dim=2).eq(labels)
        for first in range(len(logits))
    ]
    return torch.stack(right).double().mean(dim=(0, 2))


def saliency(gradient: Tensor) -> Tensor:
    """A gradient (C, H, W) as a grey uint8 picture (1, H, W), bright where a pixel matters."""
    size = gradient.norm(dim=0, keepdim=True)
    # One outlier must not darken the rest.
    return (size / size.quantile(0.99).clamp_min(1e-30)).clamp(max=1).mul(255).round().byte()
