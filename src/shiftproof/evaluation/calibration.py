"""Give a trained model its temperature, its bank of familiar features and its thresholds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from shiftproof.core.errors import InputError, warn
from shiftproof.core.seeds import generator
from shiftproof.data.fingerprints import exactly_among, fingerprints_with_units
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Pixels
from shiftproof.data.splits import stratified_part
from shiftproof.evaluation.alarms import at_chance, check_its_input
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.evidence import Evidence
from shiftproof.evaluation.logits import Compute, Outputs, compute_outputs
from shiftproof.evaluation.thresholds import USUAL_TAIL, Target, fit_thresholds
from shiftproof.models.abstention import FROM_FEATURES, Thresholds, anomaly_scores
from shiftproof.models.bank import FeatureBank
from shiftproof.models.classifier import Classifier, pool

FEWEST_REFERENCES, MOST_REFERENCES = 100, 1000
JUNK = 48
FEWEST_UNITS = 5
_JUNK_LET_IN = 0.1
_GROUP_FOLDS = 10


class References(NamedTuple):
    """What a bank was made from: features (B, D), their labels, and their groups' names."""

    features: Tensor
    labels: Tensor
    groups: list[str]


def fit_feature_bank(
    model: Classifier,
    images: ImageSet,
    more: ImageSet | None = None,
    compute: Compute = compute_outputs,
) -> tuple[Tensor, References | None]:
    """Fill the model's bank from `images`, and from `more` if those have few units.

    Returns:
        The logits (M, N, K) of `images`, which come with the same pass, and the references.
    """
    model.bank, model.seen = None, model.seen | fingerprints_with_units(images)
    outputs = compute(model, images.images, features=True)
    if "features" not in outputs or not outputs["features"].isfinite().all():
        return outputs["logits"], None
    labels = pool(outputs["logits"]).argmax(dim=1) if images.labels is None else images.labels
    kept = stratified_part(images, MOST_REFERENCES, "bank")
    features, labels, groups = outputs["features"][kept], labels[kept], _groups(images.subset(kept))
    if more is not None and (lacking := FEWEST_REFERENCES - len(images.units.unique())) > 0:
        extra = more.subset(stratified_part(more, lacking, "bank"))
        found = compute(model, extra.images, features=True)["features"].nan_to_num()
        features, labels = torch.cat([features, found]), torch.cat([labels, extra.known_labels])
        groups += _groups(extra)
    model.bank = FeatureBank.fit(features, labels).to(model.device)
    return outputs["logits"], References(features, labels, groups)


def check_score(model: Classifier, target: Target, *, has_features: bool) -> None:
    if target.anomaly_score in FROM_FEATURES and not has_features:
        raise InputError(
            f"--anomaly-score {target.anomaly_score} needs a network's features, and those of "
            f"{model.architecture.name} cannot be read. Try energy."
        )
    if target.anomaly_score == "epistemic" and len(model.members) < 2:
        raise InputError("--anomaly-score epistemic needs an ensemble. Try mahalanobis.")
    if target.anomaly_score == "spread" and not model.has_spread:
        raise InputError(
            "--anomaly-score spread needs a model that is trained with anchor, on two references "
            "or more. Try mahalanobis."
        )


def set_thresholds(
    model: Classifier,
    images: ImageSet,
    target: Target,
    outputs: Outputs,
    *,
    references: References | None = None,
    anomaly_limit: float | None = None,
    compute: Compute = compute_outputs,
) -> str | None:
    """From the model's `outputs` on held-out `images`. Returns why the target is not met, if so."""
    check_score(model, target, has_features=model.bank is not None)
    score = target.anomaly_score or ("entropy" if model.bank is None else "mahalanobis")
    model.gives_spread = score == "spread"
    if model.gives_spread and score not in outputs:
        outputs[score] = compute_outputs(model, images.images)[score]
    evidence = Evidence.of(images.units, seen=exactly_among(model.seen, images.images))
    is_usual = not (target.coverage or target.max_error)
    log_probabilities = pool(outputs["logits"], model.temperature)
    anomaly = anomaly_scores(score, outputs, log_probabilities)
    if not (log_probabilities.isfinite().all() and anomaly.isfinite().all()):
        raise InputError("The model's outputs on the calibration images are not finite.")
    model.calibrated_on = fingerprints_with_units(images)

    rows, units = evidence.independent, evidence.unit_count
    is_asked = not is_usual or target.set_coverage
    if not units or (units < FEWEST_UNITS and not is_asked):
        most = max([_below_junk(model, score, compute), *anomaly[evidence.rows].tolist()])
        limit = most if anomaly_limit is None else anomaly_limit
        model.thresholds = Thresholds(anomaly=limit, anomaly_score=score, images=units)
        return None
    labels = None if images.labels is None else images.labels[rows]
    model.thresholds, unmet = fit_thresholds(
        log_probabilities[rows], anomaly[rows], labels, target, score, anomaly_limit
    )
    if is_usual and units < min(len(evidence), 1 / USUAL_TAIL) and anomaly_limit is None:
        # The thresholds lie at the most extreme unit, and that counts with all of its images.
        least = log_probabilities[evidence.rows].exp().amax(dim=1).min().item()
        most = anomaly[evidence.rows].max().item()
        model.thresholds = replace(model.thresholds, confidence=least, anomaly=most)
    if is_usual and references and images.groups is not None and score in FROM_FEATURES:
        as_new = _as_a_new_group(images, outputs, references, score)[evidence.rows]
        most = as_new.quantile(1 - USUAL_TAIL).item()
        model.thresholds = replace(
            model.thresholds, anomaly=max(most, model.thresholds.anomaly or 0)
        )
    return unmet


def made_up_junk(shape: tuple[int, int, int]) -> Tensor:
    """Plain colours, stripes, blocks and noise, as uint8 (N, C, H, W)."""
    channels, *sides = shape
    grids = ((1, 1), (1, 12), (12, 1), (4, 4), (16, 16), sides)
    draws, each = generator(0, "junk"), JUNK // len(grids)
    small = (torch.rand(each, channels, *grid, generator=draws) for grid in grids)
    return torch.cat([(F.interpolate(part, sides) * 255).byte() for part in small])


def _below_junk(model: Classifier, score: str, compute: Compute) -> float:
    compute = compute_outputs if score == "spread" else compute  # No cache holds that.
    outputs = compute(model, Pixels.of(made_up_junk(model.input_shape)))
    scores = anomaly_scores(score, outputs, pool(outputs["logits"], model.temperature))
    return scores.nan_to_num().quantile(_JUNK_LET_IN).item()


def _groups(images: ImageSet) -> list[str]:
    if images.groups is None:
        return [""] * len(images)
    return [images.group_names[group] for group in images.groups.tolist()]


def _as_a_new_group(images: ImageSet, outputs: Outputs, known: References, score: str) -> Tensor:
    """Each image's distance from the references of other groups than its own."""
    fold_of = {name: index % _GROUP_FOLDS for index, name in enumerate(images.group_names)}
    own, theirs = (
        torch.tensor([fold_of.get(name, -1) for name in names])
        for names in (_groups(images), known.groups)
    )
    distances = outputs[score].clone()
    for fold in own.unique():
        kept = theirs != fold
        kept |= ~torch.isin(known.labels, known.labels[kept])  # Only this fold has that class.
        bank = FeatureBank.fit(known.features[kept], known.labels[kept])
        distances[own == fold] = getattr(bank, score)(outputs["features"][own == fold])
    return distances


def warn_at_chance(name: str, model: Classifier, sets: Mapping[str, tuple[Tensor, Tensor]]) -> None:
    """`sets` have the predicted and the true classes. One good set clears the model."""
    found = [
        at_chance(ClassCounts.of(model.classes, *pair), f"set {title!r}", name)
        for title, pair in sets.items()
    ]
    if found and all(found):
        warn(f"{found[0]} {check_its_input(model.architecture.source)}")
