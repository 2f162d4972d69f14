"""A study of one finished model, on the sets that the user has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import CORRUPTED, SHIFT, cell_name, corruption_levels
from shiftproof.core.text import duration
from shiftproof.data.alterations import parse_alteration
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data, open_data
from shiftproof.evaluation.adaptation import check_adaptable
from shiftproof.evaluation.calibration import warn_at_chance
from shiftproof.evaluation.familiar import STRAY_COPIES, seen_by, unseen
from shiftproof.evaluation.logits import seconds_per_image
from shiftproof.fitting.context import read_sets
from shiftproof.jobs.echo import flags
from shiftproof.jobs.folder import check_outside
from shiftproof.jobs.results import Results, setup_of
from shiftproof.models import saved
from shiftproof.models.classifier import pool
from shiftproof.models.loading import LoadedModel
from shiftproof.study.measure.inference import measure, model_stats
from shiftproof.study.measure.loader import ModelLoader
from shiftproof.study.measure.sharpness import FORWARD_PASSES, measure_sharpness
from shiftproof.study.options import SetOptions
from shiftproof.study.prepare.eval_sets import Sets, gather_sets, open_official, open_sets
from shiftproof.study.results import assemble, command_line
from shiftproof.study.storage import manifest
from shiftproof.study.storage.folder import RunFolder, StudyFolder
from shiftproof.verdict import Criteria

_TRAINING = "--train"
_NOT_TRAINED_HERE: dict[str, Any] = {
    "train_seconds": None,
    "total_seconds": None,
    "steps": None,
    "validation": None,
    "history": [],
}


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(SetOptions, Reading):
    """`train` holds the images for `sharpness`."""

    skip_bad: bool = False
    near_copies: bool | None = None
    alter: str | None = None
    sharpness: bool = False
    train: Data | None = None

    def check(self, out: Path) -> None:
        """What can be refused before the model is loaded."""
        _check_enough(self)
        parse_alteration(self.alter)
        if self.train is not None and not self.sharpness:
            raise InputError("--train gives the images for --sharpness. Add that, or drop --train.")
        check_outside(out, [self.train, *self.all_data()])
        StudyFolder(out).read_manifest()


def evaluate_on_sets(
    loaded: LoadedModel,
    options: EvaluationOptions,
    out: Path,
    display: Progress,
    model_flags: Sequence[str],
    earlier_warnings: Sequence[str],
) -> Results:
    """`model_flags` load the model again, and `earlier_warnings` are those of loading it."""
    train, sharpness, alter = options.train, options.sharpness, options.alter
    folder, classifier, alteration = StudyFolder(out), loaded.model, parse_alteration(alter)
    with collected_warnings() as warnings:
        geometry, names = classifier.preprocessing.geometry, classifier.classes
        if options.adapt:
            check_adaptable(classifier, loaded.name)
        sources, official = open_sets(options, names, options), open_official(options, names)
        if train is not None:
            sources[_TRAINING] = open_data(train, reading=options)["train"]
            sources[_TRAINING].check_classes(names)
        images = read_sets(sources, geometry, names, display, options.skip_bad)
        training = images.pop(_TRAINING, None)
    published = {name for name in images if sources[name].is_published}
    near = len(published) < len(images) if options.near_copies is None else options.near_copies
    left_out: dict[str, int] = {}
    for name, own in images.items():
        seen = seen_by(classifier, own, near=near and name not in published)
        images[name] = unseen(own, seen, sources[name].origin, is_published=name in published)
        left_out |= {name: count} if (count := len(own) - len(images[name])) else {}
    if alteration:
        images = {name: alteration.of_reported(part, name) for name, part in images.items()}
        training = training and alteration.of_training(training, "train")
    sets = gather_sets(images, options, official, geometry, names)
    sets = replace(sets, left_out=left_out, near_copies=near)
    if official:  # Of their originals, only those of a mild corruption can be known again.
        seen = seen_by(classifier, sets.images[CORRUPTED], near=options.near_copies is not False)
        sets = sets.without_corrupted(seen) if seen.double().mean() > STRAY_COPIES else sets
    if options.corruptions != "none" and not sets.corruptions:
        display.note("The corruptions are left out: they start from the --test images.")
    if sharpness and (classifier.architecture.source == "onnx" or not (training or sets.labelled)):
        raise InputError("--sharpness needs a PyTorch model and labelled images. Drop it.")
    described = loaded.provenance
    method, seed = str(described.get("method", "model")), int(described.get("seed", 0))
    extras = {
        "skip_bad": options.skip_bad or None,
        "near_copies": options.near_copies,
        "alter": alter,
        "sharpness": sharpness or None,
        "train": train,
    }
    new = manifest.new_manifest(
        kind="evaluation",
        command=[
            "shiftproof",
            "evaluate",
            loaded.name,
            *command_line.set_flags(options),
            *flags(**extras | options.reading_options()),
            *model_flags,
        ],
        classes=names,
        setup=setup_of(classifier, described) | {"alteration": alter},
        settings={},
        inputs={"model": loaded.fingerprint()},
        sets=sets,
        methods=[{"method": method, "summary": described.get("summary", "")}],
        criteria=Criteria(),
    )

    with manifest.opened(folder, new | {"warnings": [*earlier_warnings, *warnings]}, sets) as study:
        run, sample = folder.run(method, seed), next(iter(sets.images.values())).images
        if not run.is_finished:
            run.clear()
            if loaded.folder:
                saved.copy(loaded.folder, run.model)
            else:
                saved.save(classifier, run.model, described)
            costs = model_stats(run, classifier, sample)
            run.write_record({"method": method, "seed": seed, **_NOT_TRAINED_HERE, **costs})
        per_image, count = seconds_per_image(classifier, sample), sets.count_images()
        extra = sharpness * FORWARD_PASSES * per_image / len(classifier.members)
        display.note(
            f"Measuring {count:,} images; expect about {duration(per_image * count + extra)}"
        )
        display.expect(per_image * count + extra)
        loader = ModelLoader(classifier.device, loaded.builder)
        with collected_warnings() as warnings:
            measure(folder, [run], sets, loader, display, per_image * count)
            warn_at_chance(loaded.name, classifier, _answers(run, sets))
            if sharpness:
                name = _TRAINING if training else next(iter(sets.labelled))
                source = training or sets.images[name]
                measure_sharpness([run], source, name.removeprefix(SHIFT), loader, display, extra)
        manifest.keep_warnings(folder, study, warnings)
        return assemble.publish(folder, study, Criteria())


def _answers(run: RunFolder, sets: Sets) -> dict[str, tuple[Tensor, Tensor]]:
    """The predicted and the true classes of each labelled set, or else of each corruption."""
    cells = [cell_name(*cell) for cell in corruption_levels(sets.corruptions)]
    labels = {name: part.known_labels for name, part in sets.labelled.items()}
    corrupted = labels.pop(CORRUPTED, None)
    if not labels and corrupted is not None:
        labels = dict.fromkeys(cells, corrupted)
    return {name: (pool(run.read_logits(name)).argmax(dim=1), y) for name, y in labels.items()}


def _check_enough(options: SetOptions) -> None:
    if options.test is None and options.anomaly:
        raise InputError("--anomaly needs normal images to compare with. Add --test DATA.")
    if options.test is None and not (options.shift or options.unlabelled or options.official):
        raise InputError(
            "There is nothing to measure on. Add --field DATA, --test DATA or --shift NAME=DATA."
        )
