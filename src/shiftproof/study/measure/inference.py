"""Run a study's saved models over its sets, and keep their outputs and the report's pictures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from shiftproof.core import formats
from shiftproof.core.errors import InputError, warn
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import (
    ANOMALY,
    CORRUPTED,
    TEST,
    adapted_name,
    cell_name,
    corruption_levels,
    logit_names,
)
from shiftproof.data.image_set import ImageSet
from shiftproof.data.pixels import Images
from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation.adaptation import adapted_logits
from shiftproof.evaluation.logits import batch_size, seconds_per_image
from shiftproof.evaluation.scoring import confident_mistakes
from shiftproof.models import saved
from shiftproof.models.classifier import Classifier
from shiftproof.models.shortcuts.eight_bit import count_weights
from shiftproof.study.measure import ensembles
from shiftproof.study.measure.loader import ModelLoader
from shiftproof.study.prepare.eval_sets import Sets
from shiftproof.study.storage.folder import RunFolder, StudyFolder, pictures_of
from shiftproof.study.storage.thumbnails import save_picture

_MODEL_BYTES_AT_ONCE = 2 * 1024**3
_SPREAD_IMAGES = 500  # Each takes a pass for every reference.


def measure(
    folder: StudyFolder,
    runs: Sequence[RunFolder],
    sets: Sets,
    loader: ModelLoader,
    progress: Progress,
    seconds: float,
    spectrum: Callable[[], Spectrum] | None = None,
    names: Sequence[str] | None = None,
) -> None:
    """Save the outputs that `runs` still lack. All models see each corrupted set as it is made.

    `spectrum` gives the training images' principal components, where those are at hand.
    `names` limits the work to some sets and corruptions.
    """
    measurer = _Measurer(folder, sets, loader, spectrum)
    recipes = {cell_name(*cell): cell for cell in corruption_levels(sets.corruptions)}
    names = names or logit_names(sets.images, sets.corruptions)
    runs = [run for run in runs if any(measurer.lacks(run, name) for name in names)]
    units = sum(sets.count_images(run.seed) for run in runs)
    with progress.task("Measuring", units, seconds) as advance:
        for group in _fitting_in_memory(runs):
            models = {run: loader.load(run) for run in group}
            computes = {
                (run, passing): loader.compute_for(
                    run.read_record()["method"], models[run], passing=passing
                )
                for run in group
                for passing in (False, True)
            }
            digests = {run: (run.file_digest(), run.prediction_rule()) for run in group}
            for name in names:
                source = sets.images[CORRUPTED if name in recipes else name]
                if name in recipes and any(measurer.lacks(run, name) for run in group):
                    source = sets.corrupted(*recipes[name])
                    save_picture(folder.path / folder.picture(name, 0), source.images[0])
                known: dict[object, dict[str, Tensor]] = {}  # A probe is the same in every seed.
                # Fold by fold, so that runs with one front share its pass over corrupted images.
                for run in sorted(group, key=lambda run: run.seed):
                    own, key = source.tested_by(run.seed), (digests[run], source.fold_of(run.seed))
                    if not run.has_logits(name):
                        if key not in known:
                            known[key] = computes[run, name in recipes](models[run], own.images)
                        measurer.keep(run, models[run], name, own, dict(known[key]))
                    if measurer.lacks(run, name):
                        measurer.adapt(run, models[run], name, own)
                    advance(len(own) * (3 if measurer.adapts(name) else 1))
    if sets.corruptions and not sets.read_corruption:
        save_picture(folder.path / folder.picture(CORRUPTED, 0), sets.images[CORRUPTED].images[0])


@dataclass(frozen=True)
class _Measurer:
    folder: StudyFolder
    sets: Sets
    loader: ModelLoader
    spectrum: Callable[[], Spectrum] | None

    def adapts(self, name: str) -> bool:
        return self.sets.is_adapted(CORRUPTED if name.startswith(CORRUPTED) else name)

    def lacks(self, run: RunFolder, name: str) -> bool:
        return not run.has_logits(name) or (
            self.adapts(name) and not run.has_logits(adapted_name(name))
        )

    def keep(
        self,
        run: RunFolder,
        model: Classifier,
        name: str,
        source: ImageSet,
        outputs: dict[str, Tensor],
    ) -> None:
        if not outputs["logits"].isfinite().all():
            raise InputError(f"{run.model}: its outputs on {name!r} are not finite.")
        folder, images, labels = self.folder, source.images, source.labels
        if source.allowed is not None:
            outputs["unrestricted"] = outputs["logits"]
            outputs["logits"] = source.among_its_classes(outputs["logits"])
        pictures = pictures_of(name, source.fold_of(run.seed))
        if labels is not None and not name.startswith(CORRUPTED):
            for mistake in confident_mistakes(outputs["logits"], model.temperature, labels):
                index = mistake["index"]
                save_picture(folder.path / folder.picture(pictures, index), images[index])
        if labels is not None and len(model.members) > 1:
            sample = source
            # Gradients on the images that get corrupted, or severity 0 would be other images.
            if name == TEST and CORRUPTED in self.sets.images and not self.sets.read_corruption:
                sample = self.sets.images[CORRUPTED].tested_by(run.seed)
            outputs |= ensembles.measure_diversity(model, sample, self.spectrum)
            if name == TEST:
                ensembles.save_saliency(folder, run, model, pictures, images, labels)
        has_anomalies = any(other.startswith(ANOMALY) for other in self.sets.images)
        if name.startswith(ANOMALY) or (name == TEST and has_anomalies):
            outputs |= {} if "spread" in outputs else self._spread(run, images)
        run.write_outputs(name, outputs)

    def adapt(self, run: RunFolder, model: Classifier, name: str, source: ImageSet) -> None:
        if (logits := adapted_logits(model, source)) is None:
            warn("--adapt leaves out each set that has too few independent images to be halved.")
        else:
            run.write_outputs(adapted_name(name), {"logits": source.among_its_classes(logits)})

    @torch.no_grad()
    def _spread(self, run: RunFolder, images: Images) -> dict[str, Tensor]:
        """An anchored model's spread over its references, on evenly spaced images."""
        if saved.describe(run.model)["anchoring"] is None:
            return {}
        model = self.loader.load_as_trained(run)
        if len(model.members[0].get_buffer("references")) < 2:
            return {}
        batches = images[ensembles.spread_over(len(images), _SPREAD_IMAGES)].split(
            batch_size(model)
        )
        return {
            "spread": torch.cat([model.reference_spread(part.to(model.device)) for part in batches])
        }


def model_stats(run: RunFolder, model: Classifier, images: Images) -> dict[str, Any]:
    """What scoring needs of `model`, which was loaded from `run`, and what it costs to use."""
    return {
        "temperature": model.temperature,
        "thresholds": asdict(model.thresholds),
        "predict_seconds": seconds_per_image(model, images),
        "parameters": count_weights(model) or None,
        "model_bytes": _model_bytes(run),
    }


def _fitting_in_memory(runs: Sequence[RunFolder]) -> Iterator[Sequence[RunFolder]]:
    at_once = max(1, _MODEL_BYTES_AT_ONCE // max(map(_model_bytes, runs), default=1))
    return (runs[start : start + at_once] for start in range(0, len(runs), at_once))


def _model_bytes(run: RunFolder) -> int:
    try:
        return (run.model / saved.WEIGHTS).stat().st_size
    except OSError as error:
        raise formats.damaged(run.model, error.strerror) from error
