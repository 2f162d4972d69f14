"""Average the weights of saved models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch.nn.functional as F

from shiftproof.api.arguments import Arguments, taking
from shiftproof.api.calibrate import read_labelled
from shiftproof.core.errors import InputError, collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.core.text import a_few
from shiftproof.data.image_set import ImageSet
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data
from shiftproof.evaluation.logits import compute_logits
from shiftproof.evaluation.recalibration import calibrate_afresh
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.evaluation.thresholds import Target
from shiftproof.jobs.derived_model import DerivedModel
from shiftproof.jobs.folder import check_outside
from shiftproof.methods.merging.weights import average, check_alpha, interpolate, kinship
from shiftproof.models import saved
from shiftproof.models.abstention import Thresholds
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier, pool
from shiftproof.models.shortcuts.eight_bit import dequantised, has_eight_bits
from shiftproof.training.hardware import choose_device

_LEAST_KINSHIP = 0.5
_BARRIER = 0.1  # The part of the way from the worst parent's loss to that of guessing.


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, Reading):
    models: Sequence[StrPath] = field(kw_only=False)
    out: StrPath
    alpha: float | None = None
    calibrate: Data | None = None
    device: str | None = None
    build: Builder | None = None


@taking(_Arguments)
def merge(given: _Arguments) -> Path:
    """Average the weights of the saved `models`, and save the result in the folder `out`.

    Args:
        alpha: For two models, the share of the second. Without it, all count alike.
        calibrate: Labelled images that none of the models was trained on.

    Returns:
        The new model's folder.

    Raises:
        InputError: If the models do not fit together, or their average is worse than any.
    """
    models, alpha, calibrate, build = given.models, given.alpha, given.calibrate, given.build
    if isinstance(models, str | Path) or len(models) < 2:
        raise InputError("merge needs a list of at least two saved models.")
    if alpha is not None:
        check_alpha(alpha)
        if len(models) > 2:
            raise InputError(f"--alpha weighs two models, and here are {len(models)}. Drop it.")
    folder, paths, where = Path(given.out), list(map(Path, models)), choose_device(given.device)
    check_outside(folder, [calibrate])
    out = DerivedModel(folder, "merge")
    parents = [saved.load_as_trained(path, build) for path in paths]
    for path, parent in zip(paths[1:], parents[1:], strict=True):
        if difference := _difference(parents[0], parent):
            raise InputError(f"{paths[0]} and {path} do not fit together: {difference}.")
    shares = [1 / len(paths)] * len(paths) if alpha is None else [1 - alpha, alpha]
    is_a_parent, is_float = max(shares) == 1, [not has_eight_bits(own) for own in parents]
    if any(is_float):  # As when a model from `auto` is merged with its own fine-tuning.
        for parent in parents:
            dequantised(parent)
    states = [saved.weighted_parts(parent).state_dict() for parent in parents]
    mean = average(states) if alpha is None else interpolate(states[0], states[1], alpha)
    base = max(range(len(paths)), key=lambda i: (shares[i] == 1, is_float[i], shares[i]))
    model = saved.load_as_trained(paths[base], build)
    if not is_a_parent:
        saved.weighted_parts(model).load_state_dict(mean)
    model.seen = frozenset().union(*(parent.seen for parent in parents))

    for path, state in zip(paths[1:], states[1:], strict=True):
        if not is_a_parent and kinship(states[0], state) < _LEAST_KINSHIP:
            raise InputError(
                f"{paths[0]} and {path} have unrelated weights, so their average would be junk. "
                "Merge fine-tunings of one network, or train with the method ensemble."
            )
    with collected_warnings():
        images = None
        if calibrate is not None:
            images = read_labelled(model, calibrate, given.group(Reading), Progress(given.progress))
        inputs = {"models": " ".join(map(saved.fingerprint, paths))}
        out.claim({"alpha": alpha}, inputs | {"data": images.fingerprint() if images else None})
        if images is not None:
            _check_barrier(model.place(where), [parent.place(where) for parent in parents], images)
            calibrate_afresh("The merged model", model, images, Target())
        elif not is_a_parent:
            _inherit_calibration(model, parents, shares)
    descriptions = [saved.describe(path) for path in paths]
    provenance = {
        "method": "merge",
        "summary": f"An average of the weights of {len(paths)} models.",
        "parents": [
            {"method": own.get("method"), "seed": own.get("seed"), "share": share}
            for own, share in zip(descriptions, shares, strict=True)
        ],
        "pretrained": all(own.get("pretrained") for own in descriptions),
    }
    out.save(model, provenance)
    return folder


def _difference(first: Classifier, other: Classifier) -> str | None:
    if "onnx" in (first.architecture.source, other.architecture.source):
        return "an ONNX file's weights cannot be read"
    if first.architecture.name != other.architecture.name:
        return f"one is {first.architecture.name}, and the other {other.architecture.name}"
    if lone := sorted(set(first.classes) ^ set(other.classes)):
        return f"only one of them has the class {a_few(lone)}"
    if first.classes != other.classes:
        return f"their class order differs: {a_few(first.classes)} against {a_few(other.classes)}"
    if first.input_shape != other.input_shape:
        return f"one takes images of shape {first.input_shape}, and the other {other.input_shape}"
    if len(first.members) != len(other.members):
        return f"they have {len(first.members)} and {len(other.members)} members"
    if type(first.members[0]) is not type(other.members[0]):
        return "only one of them is anchored, or is a set of heads on a frozen network"
    if first.preprocessing != other.preprocessing:
        return (
            "they crop or normalise images differently, so they did not start from one network. "
            "Fine-tune one from the other, with --model"
        )
    return None


def _inherit_calibration(
    model: Classifier, parents: Sequence[Classifier], shares: Sequence[float]
) -> None:
    model.temperature = math.prod(map(pow, (parent.temperature for parent in parents), shares))
    model.bank, model.thresholds, model.calibrated_on = None, Thresholds(), frozenset()
    warn(
        "The merged model has the mean of its parents' temperatures and no thresholds, so it never "
        "abstains. For those, add --calibrate DATA, with labelled images that were not trained on."
    )


def _check_barrier(model: Classifier, parents: Sequence[Classifier], images: ImageSet) -> None:
    labels = images.known_labels

    def calibrated_loss(classifier: Classifier) -> float:
        logits = compute_logits(classifier, images.images)
        return F.nll_loss(pool(logits, fit_temperature(logits, labels)), labels).item()

    loss, worst = calibrated_loss(model), max(map(calibrated_loss, parents))
    if loss > worst + _BARRIER * max(math.log(len(model.classes)) - worst, _BARRIER):
        raise InputError(
            f"A loss barrier lies between the models: their average has a loss of {loss:.2f}, and "
            f"the worst of them {worst:.2f}. Merge fine-tunings of one network."
        )
