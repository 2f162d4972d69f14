"""Set a model's thresholds again, for another target or on other images."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from torch import nn

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.data.image_set import ImageSet
from shiftproof.data.near_copies import near_copy_groups
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data, open_tuning_set
from shiftproof.data.units import joined_units
from shiftproof.evaluation.familiar import without_seen
from shiftproof.evaluation.recalibration import calibrate_afresh, recalibrate
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting.context import read_sets
from shiftproof.jobs.derived_model import DerivedModel
from shiftproof.jobs.folder import check_outside
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.models.loading import load_any
from shiftproof.models.metadata import ModelMetadata
from shiftproof.report.wording import promises
from shiftproof.training.hardware import choose_device


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, Target, ModelMetadata, Reading):
    model: StrPath | nn.Module = field(kw_only=False)
    data: Data = field(kw_only=False)
    out: StrPath
    device: str | None = None
    build: Builder | None = None


@taking(_Arguments)
def calibrate(given: _Arguments) -> Path:
    """Save a copy of `model` whose thresholds come from `data`: labelled, and not trained on.

    `model` may be anything that `evaluate` takes. One that we never calibrated spends half of
    `data` on its temperature and its reference set. If the images are unlike those that it
    knows, junk stays refused, even where that costs answers.

    Returns:
        The new model's folder.

    Raises:
        InputError: If the data cannot support the target. The message says what it could.
    """
    target, path, display = given.group(Target), Path(given.out), Progress(given.progress)
    check_outside(path, [given.data])
    folder, metadata = DerivedModel(path, "calibration"), given.group(ModelMetadata)
    with collected_warnings():
        loaded = load_any(
            given.model, metadata, given.build, as_trained=True, encoding=given.encoding
        )
        classifier = loaded.model.place(choose_device(given.device))
        images = read_labelled(classifier, given.data, given.group(Reading), display)
        folder.claim(asdict(target), {"model": loaded.fingerprint(), "data": images.fingerprint()})
        classifier.gives_spread = target.anomaly_score == "spread" and classifier.has_spread
        fit = recalibrate if classifier.thresholds.images else calibrate_afresh
        calibrated = fit(loaded.name, classifier, images, target)
    if calibrated.unmet:
        raise InputError(f"{calibrated.unmet}. Ask for less, or give more images.")
    folder.save(classifier, loaded.provenance)
    promised = promises(asdict(classifier.thresholds))
    display.note(f"{promised} It answers {calibrated.answered:.1%} of those images.")
    return path


def read_labelled(model: Classifier, data: Data, reading: Reading, progress: Progress) -> ImageSet:
    source = open_tuning_set(data, reading=reading)
    source.check_classes(model.classes)
    images = read_sets({"": source}, model.preprocessing.geometry, model.classes, progress)[""]
    kept = without_seen(model, images, source.origin, near=not source.is_published)
    if source.is_published:
        return kept
    return replace(kept, units=joined_units(kept.units, near_copy_groups(kept.images, kept.labels)))
