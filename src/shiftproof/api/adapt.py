"""A model whose batch-norm statistics are those of the field."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.errors import InputError, collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.core.seeds import generator
from shiftproof.core.settings import StrPath
from shiftproof.core.text import a_few, counted
from shiftproof.data.decoding import decoding_threads
from shiftproof.data.fitted_batches import fit_all
from shiftproof.data.image_set import ImageSet
from shiftproof.data.inputs import Inputs, items
from shiftproof.data.near_copies import near_copy_groups
from shiftproof.data.pixels import Pixels
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data
from shiftproof.data.splits import halves
from shiftproof.evaluation.adaptation import adapt_statistics, check_adaptable
from shiftproof.evaluation.calibration import fit_feature_bank, set_thresholds
from shiftproof.evaluation.class_mix import Answers, check_mix
from shiftproof.evaluation.familiar import without_seen
from shiftproof.evaluation.logits import compute_outputs
from shiftproof.evaluation.thresholds import Target
from shiftproof.jobs.derived_model import DerivedModel
from shiftproof.jobs.folder import check_outside
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.report.wording import promises
from shiftproof.training.hardware import choose_device

_FEWEST, _MOST = 16, 2000


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments):
    model: StrPath = field(kw_only=False)
    images: Inputs = field(kw_only=False)
    out: StrPath
    any_mix: bool = False
    device: str | None = None
    build: Builder | None = None
    encoding: str | None = None
    path_column: str | None = None
    image_root: StrPath | None = None
    bgr: bool = False


@taking(_Arguments)
def adapt(given: _Arguments) -> Path:
    """Save a copy of `model` with batch-norm statistics from unlabelled `images` of the field.

    `images` are as for `predict`, and should show the classes in their usual mix. If they seem not
    to, they are refused, unless `any_mix`. Half of up to 2,000 give the statistics, and the other
    half new thresholds.

    Returns:
        The new model's folder.
    """
    model, images = Path(given.model), given.images
    path, display = Path(given.out), Progress(given.progress)
    inputs: list[Data | None] = list(images) if isinstance(images, list | tuple) else [images]  # type: ignore[list-item]
    check_outside(path, inputs)
    folder = DerivedModel(path, "adaptation")
    classifier = saved.load_as_trained(model, given.build).place(choose_device(given.device))
    check_adaptable(classifier, classifier.architecture.name)
    before = classifier.thresholds
    with collected_warnings():
        reading = Reading(
            encoding=given.encoding,
            path_column=given.path_column,
            image_root=given.image_root,
            bgr=given.bgr,
        )
        sample = without_seen(classifier, _sample(classifier, images, reading), "The input")
        folder.claim({}, {"model": saved.fingerprint(model), "images": sample.fingerprint()})
        tuning, calibration = halves(sample)
        unadapted = Answers.of(classifier, sample.images)
        adapt_statistics(classifier, tuning.images)
        if not given.any_mix:
            check_mix(classifier, unadapted, Answers.of(classifier, sample.images))
        fit_feature_bank(classifier, tuning)
        coverage = before.promises.get("coverage", 1.0)
        units = len(calibration.units.unique())
        fits = 0 < coverage <= units / (units + 1)
        score = before.anomaly_score if before.images else None
        target = Target(coverage=coverage if fits else None, anomaly_score=score)
        outputs = compute_outputs(classifier, calibration.images)
        set_thresholds(classifier, calibration, target, outputs)
        classifier.thresholds = replace(classifier.thresholds, unverified=before.unverified)
        if before.promises.keys() & {"max_error", "set_coverage"}:
            warn(
                "These images have no labels, so the new model has no prediction sets and no "
                "bound on its error. `shiftproof calibrate` sets those."
            )
    folder.save(classifier, saved.provenance(model) | {"adapted_on": len(tuning)})
    display.note(f"Adapted on {len(tuning):,} images. {promises(asdict(classifier.thresholds))}")
    return path


def _sample(model: Classifier, images: Inputs, reading: Reading) -> ImageSet:
    found = list(items(images, model.input_shape[0], reading))
    chosen = torch.randperm(len(found), generator=generator(0, "field images"))[:_MOST]
    found = [found[index] for index in sorted(chosen.tolist())]
    with decoding_threads() as pool:
        loaded = list(fit_all(found, model.preprocessing.geometry, pool))
    readable = [image.pixels for image in loaded if not isinstance(image, str)]
    if bad := [str(one.path) for one, x in zip(found, loaded, strict=True) if isinstance(x, str)]:
        warn(f"Left out {counted(len(bad), 'image')} that cannot be read: {a_few(bad)}.")
    if len(readable) < _FEWEST:
        raise InputError(
            f"Adapting takes at least {_FEWEST} images, and here are {len(readable)}. A few "
            "hundred are better."
        )
    pixels = Pixels.of(np.stack(readable))
    names = tuple(
        one.path or f"image {at}" for at, one in enumerate(found) if not isinstance(loaded[at], str)
    )
    return ImageSet(pixels, None, model.classes, names, near_copy_groups(pixels), None, ())
