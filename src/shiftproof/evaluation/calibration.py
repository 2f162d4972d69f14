"""Give a trained model its temperature, its bank of familiar features and its thresholds."""

from collections.abc import Mapping

import torch
from torch import Tensor

from shiftproof.core.errors import InputError, warn
from shiftproof.data.fingerprints import fingerprints
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import stratified_part
from shiftproof.evaluation.alarms import at_chance, check_its_input
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.logits import Compute, compute_outputs
from shiftproof.evaluation.thresholds import Target, fit_thresholds
from shiftproof.models.abstention import FROM_FEATURES, anomaly_scores
from shiftproof.models.bank import FeatureBank
from shiftproof.models.classifier import Classifier, pool

FEWEST_REFERENCES, MOST_REFERENCES = 100, 1000


def fit_feature_bank(
    model: Classifier,
    images: ImageSet,
    more: ImageSet | None = None,
    compute: Compute = compute_outputs,
) -> Tensor:
    """Fill the model's bank from `images`, and from `more` if those are few.

    Returns:
        The logits (M, N, K) of `images`, which come with the same pass.
    """
    model.bank, model.seen = None, model.seen | fingerprints(images.images)
    outputs = compute(model, images.images, features=True)
    if "features" not in outputs or not outputs["features"].isfinite().all():
        return outputs["logits"]
    labels = pool(outputs["logits"]).argmax(dim=1) if images.labels is None else images.labels
    kept = stratified_part(images, MOST_REFERENCES, "bank")
    features, labels = outputs["features"][kept], labels[kept]
    if more is not None and len(images) < FEWEST_REFERENCES:
        extra = more.subset(stratified_part(more, FEWEST_REFERENCES - len(images), "bank"))
        found = compute(model, extra.images, features=True)["features"]
        features, labels = torch.cat([features, found]), torch.cat([labels, extra.known_labels])
    model.bank = FeatureBank.fit(features.nan_to_num(), labels).to(model.device)
    return outputs["logits"]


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
    compute: Compute = compute_outputs,
    *,
    anomaly_limit: float | None = None,
) -> str | None:
    """From images that served nothing else. Returns why the target is not met, if it is not."""
    check_score(model, target, has_features=model.bank is not None)
    score = target.anomaly_score or ("entropy" if model.bank is None else "mahalanobis")
    model.gives_spread = score == "spread"
    model.calibrated_on = fingerprints(images.images)
    images = images.subset(target.usable(images))
    outputs = compute(model, images.images)
    log_probabilities = pool(outputs["logits"], model.temperature)
    anomaly = anomaly_scores(score, outputs, log_probabilities)
    if not (log_probabilities.isfinite().all() and anomaly.isfinite().all()):
        raise InputError("The model's outputs on the calibration images are not finite.")
    model.thresholds, unmet = fit_thresholds(
        log_probabilities, anomaly, images.labels, target, score, anomaly_limit
    )
    return unmet


def warn_at_chance(name: str, model: Classifier, sets: Mapping[str, tuple[Tensor, Tensor]]) -> None:
    """`sets` have the predicted and the true classes. One good set clears the model."""
    found = [
        at_chance(ClassCounts.of(model.classes, *pair), f"set {title!r}", name)
        for title, pair in sets.items()
    ]
    if found and all(found):
        warn(f"{found[0]} {check_its_input(model.architecture.source)}")
