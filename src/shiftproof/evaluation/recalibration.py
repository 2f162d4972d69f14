"""Thresholds from a user's own images, which may be unlike all that the model has seen.

Thresholds that merely follow such images let junk through with them. So the images join the
reference set, or else the old anomaly threshold stays.
"""

import copy
from dataclasses import dataclass, replace

import torch
from scipy.special import bdtrc
from torch import Tensor

from shiftproof.core.errors import warn
from shiftproof.data.fingerprints import exactly_among
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import halves, stratified_part
from shiftproof.evaluation.alarms import alarms, at_chance
from shiftproof.evaluation.calibration import (
    FEWEST_UNITS,
    JUNK,
    MOST_REFERENCES,
    fit_feature_bank,
    made_up_junk,
    set_thresholds,
    warn_at_chance,
)
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.evaluation.logits import Outputs, compute_outputs
from shiftproof.evaluation.references import distances_to_others
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.evaluation.thresholds import USUAL_TAIL, Target
from shiftproof.models.abstention import Assessment, anomaly_scores
from shiftproof.models.classifier import Classifier, pool

_CHEAP = 0.1  # If the old threshold refuses no more of the images, it simply stays.
_JUNK_KEPT_OUT = 0.97
_LET_IN = "--coverage 0.9 answers more, and lets more junk through."


@dataclass(frozen=True)
class Calibrated:
    """Why the target is not met, if it is not, and the share of the images that get an answer."""

    unmet: str | None
    answered: float


def calibrate_afresh(name: str, model: Classifier, images: ImageSet, target: Target) -> Calibrated:
    """Half of `images` tune the model, and the rest set its thresholds."""
    tuning, calibration = halves(images)
    target.check_images(calibration)
    logits, _ = fit_feature_bank(model, tuning)
    model.temperature = fit_temperature(logits, tuning.known_labels)
    outputs = compute_outputs(model, calibration.images)
    guesses = pool(torch.cat([logits, outputs["logits"]], dim=1)).argmax(dim=1)
    labels = torch.cat([tuning.known_labels, calibration.known_labels])
    _raise_alarms(name, model, guesses, labels)
    return _fit(model, calibration, target, outputs)


def recalibrate(name: str, model: Classifier, images: ImageSet, target: Target) -> Calibrated:
    """For a model that has thresholds. It keeps its temperature."""
    target.check_images(images)
    before = model.thresholds
    outputs = compute_outputs(model, images.images, features=model.bank is not None)
    if before.anomaly_score == "knn":  # Only its nearest neighbours may know the whole field.
        target = replace(target, anomaly_score=target.anomaly_score or "knn")
        _forget(model, images, outputs)
    said = _assess(model, outputs)
    guesses = said.log_probabilities.argmax(dim=1)
    _raise_alarms(name, model, guesses, images.known_labels)
    if not _are_shifted(said.anomalous, before.images):
        return _fit(model, images, target, outputs)

    refused = said.anomalous.double().mean().item()
    is_cheap = refused <= min(_CHEAP, 1 - (target.coverage or 0))
    may_join = model.bank and not is_cheap and target.anomaly_score in (None, "knn")
    if may_join and (calibrated := _as_references(model, images, target, outputs)):
        return calibrated
    shifted = f"These images are unlike those that {name} knows: it refuses {refused:.0%} of them"
    if target.anomaly_score not in (None, before.anomaly_score):
        warn(f"{shifted}. A new --anomaly-score follows them, and may let junk through too.")
        return _fit(model, images, target, outputs)
    if target.max_error and int((~said.anomalous).sum()) < 2:
        return Calibrated(f"{shifted}, so none is left to show --max-error", 0.0)
    target = replace(target, anomaly_score=before.anomaly_score)
    calibrated = _fit(model, images, target, outputs, before.anomaly)
    if (now := model.thresholds.anomaly) is None or now > (before.anomaly or 0):
        warn(f"{shifted}. To meet --coverage, it now lets more junk through as well.")
    else:
        warn(f"{shifted} as anomalous, and still does, so that junk stays refused. {_LET_IN}")
    return calibrated


def _raise_alarms(name: str, model: Classifier, guesses: Tensor, labels: Tensor) -> None:
    counts, images = ClassCounts.of(model.classes, guesses, labels), "calibration images"
    warn_at_chance(name, model, {"calibration": (guesses, labels)})
    for alarm in alarms(counts, images):
        if alarm != at_chance(counts, images):
            warn(alarm)


def _fit(
    model: Classifier,
    images: ImageSet,
    target: Target,
    outputs: Outputs,
    limit: float | None = None,
) -> Calibrated:
    unmet = set_thresholds(model, images, target, outputs, anomaly_limit=limit)
    if not model.thresholds.promises:
        unmet = (
            f"Thresholds take at least {FEWEST_UNITS} independent images that are new to the "
            f"model, and here are {model.thresholds.images}"
        )
    return Calibrated(unmet, 1 - _assess(model, outputs).abstain.double().mean().item())


def _assess(model: Classifier, outputs: Outputs) -> Assessment:
    log_probabilities = pool(outputs["logits"], model.temperature)
    anomaly = anomaly_scores(model.thresholds.anomaly_score, outputs, log_probabilities)
    return model.thresholds.assess(log_probabilities, anomaly)


def _are_shifted(anomalous: Tensor, earlier_images: int) -> bool:
    """Whether more are anomalous than luck explains, in this sample and in the earlier one."""
    usual = max(USUAL_TAIL, 1 / (earlier_images + 1))
    usual += (usual / (earlier_images + 1)) ** 0.5
    return bool(bdtrc(int(anomalous.sum()) - 1, len(anomalous), min(usual, 1)) < 0.05)


def _as_references(
    model: Classifier, images: ImageSet, target: Target, outputs: Outputs
) -> Calibrated | None:
    """Judge by the nearest neighbour, with `images` among them. None if that lets junk in."""
    assert model.bank is not None
    junk = compute_outputs(model, made_up_junk(model.input_shape), features=True)
    was_refused = _assess(model, junk).anomalous
    rows = stratified_part(images, MOST_REFERENCES, "references")
    added, units = outputs["features"][rows], images.units
    distances = distances_to_others(outputs["features"], units, added, units[rows])
    trial = copy.copy(model)
    scores = outputs | {"knn": distances.minimum(outputs["knn"])}
    calibrated = _fit(trial, images, replace(target, anomaly_score="knn"), scores)
    junk["knn"] = junk["knn"].minimum(1 - (junk["features"] @ added.T).amax(dim=1))
    still_refused = _assess(trial, junk).anomalous[was_refused]
    if len(still_refused) < JUNK / 2 or still_refused.double().mean() < _JUNK_KEPT_OUT:
        return None
    model.bank.features = torch.cat([model.bank.features, added.to(model.device)])
    model.thresholds, model.calibrated_on = trial.thresholds, trial.calibrated_on
    return calibrated


def _forget(model: Classifier, images: ImageSet, outputs: Outputs) -> None:
    """Take `images` out of the reference set, if an earlier calibration put them there."""
    if model.bank is None or not exactly_among(model.calibrated_on, images.images).any():
        return
    features, known = outputs["features"], model.bank.features.cpu()
    nearest = torch.stack([(features - one).norm(dim=1).min() for one in known])
    if (others := nearest > 1e-4).any():
        model.bank.features = known[others].to(model.device)
        outputs["knn"] = 1 - (features @ known[others].T).amax(dim=1)
