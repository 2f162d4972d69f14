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
    points = F.normalize(gradients.flatten(2).transpose(0, 1), dim=2, eps=1e-30)
    weighted = points if metric is None else metric.weigh(points.to(metric.eigenvalues.device))
    dots = (points @ weighted.cpu().mT).double()
    lengths = dots.diagonal(dim1=1, dim2=2).clamp_min(1e-30).sqrt()
    first, second = torch.triu_indices(len(gradients), len(gradients), offset=1)
    return 1 - (dots[:, first, second] / (lengths[:, first] * lengths[:, second])).mean().item()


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
