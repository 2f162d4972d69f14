"""Measure one saved model."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.text import duration
from shiftproof.data.alterations import parse_alteration
from shiftproof.data.sources import Data, open_data
from shiftproof.evaluation.logits import seconds_per_image
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.classifier import Classifier
from shiftproof.study import command, manifest, results
from shiftproof.study.folder import StudyFolder
from shiftproof.study.measuring import measure, model_facts
from shiftproof.study.progress import Progress
from shiftproof.study.sets import open_sets, read_sets, with_corruptions
from shiftproof.study.settings import SetOptions, StrPath, check_outside, optional_path
from shiftproof.study.sharpness import FORWARD_PASSES, measure_sharpness
from shiftproof.study.verdict import Criteria
from shiftproof.study.verdict.goals import SHIFT
from shiftproof.training.hardware import choose_device

_TRAINING = "--train"
_NOT_TRAINED_HERE: dict[str, Any] = {
    "train_seconds": None,
    "total_seconds": None,
    "steps": None,
    "validation": None,
    "history": [],
}


def evaluate(
    model: StrPath,
    *,
    out: StrPath,
    test: Data | None = None,
    shift: Mapping[str, Data] | None = None,
    anomaly: Mapping[str, Data] | None = None,
    corruptions: str = "quick",
    corrupted_images: int | None = None,
    alter: str | None = None,
    sharpness: bool = False,
    train: Data | None = None,
    data_root: StrPath | None = None,
    device: str | None = None,
    build: Builder | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Measure the model in the folder `model`, and write a study with its report into `out`.

    The arguments are the options of `shiftproof evaluate`. Any data may also be a
    `torch.utils.data.Dataset` of (image, label). A network of your own needs `build`.

    Returns:
        The content of `results.json`.

    Raises:
        InputError: If an input cannot be used.
    """
    options = SetOptions(
        test=test,
        shift=shift or {},
        anomaly=anomaly or {},
        corruptions=corruptions,
        corrupted_images=corrupted_images,
    )
    _check_enough(model, options)
    alteration = parse_alteration(alter)
    if train is not None and not sharpness:
        raise InputError("--train gives the images for --sharpness. Add that, or drop --train.")
    source, folder, display = Path(model), StudyFolder(Path(out)), Progress(progress)
    check_outside(folder.path, [train, *options.all_data()])
    folder.read_manifest()
    where = choose_device(device)
    classifier = saved.load(source, build).place(where)
    description = saved.describe(source)

    with collected_warnings() as warnings:
        root = optional_path(data_root)
        sources = open_sets(options, classifier.classes, root)
        if train is not None:
            sources[_TRAINING] = open_data(train, root=root)["train"]
            sources[_TRAINING].check_classes(classifier.classes)
        images = read_sets(sources, classifier.preprocessing.geometry, classifier.classes, display)
    training = images.pop(_TRAINING, None)
    if alteration:
        images = {name: alteration.of_reported(part, name) for name, part in images.items()}
        training = training and alteration.of_training(training, "train")
    sets = with_corruptions(images, options)
    if test is None and corruptions != "none":
        display.note("The corruptions are left out: they start from the --test images.")
    method, seed = str(description.get("method", "model")), int(description.get("seed", 0))
    words = ["shiftproof", "evaluate", str(source), *command.set_flags(options)]
    new = manifest.new_manifest(
        kind="evaluation",
        command=words
        + command.flags(alter=alter, sharpness=sharpness or None, train=train, data_root=data_root),
        classes=classifier.classes,
        setup=_describe(classifier, description, where.type) | {"alteration": alter},
        settings={},
        inputs={"model": _fingerprint(source)},
        sets=sets,
        methods=[{"method": method, "summary": description.get("summary", "")}],
        criteria=Criteria(),
    )

    with manifest.opened(folder, new | {"warnings": warnings}, sets) as study:
        run, sample = folder.run(method, seed), next(iter(images.values())).images
        if not run.is_finished:
            run.clear()
            saved.copy(source, run.model)
            facts = model_facts(run, classifier, sample)
            run.write_record({"method": method, "seed": seed, **_NOT_TRAINED_HERE, **facts})
        per_image = seconds_per_image(classifier, sample)
        seconds = per_image * sets.count_images()
        extra = sharpness * FORWARD_PASSES * per_image / len(classifier.members)
        display.note(
            f"Measuring {sets.count_images():,} images; expect about {duration(seconds + extra)}"
        )
        display.expect(seconds + extra)
        measure(folder, [run], sets, device=where, builder=build, progress=display, seconds=seconds)
        if sharpness:
            name = _TRAINING if training else next(iter(images))
            with collected_warnings() as warnings:
                measure_sharpness(
                    [run],
                    training or images[name],
                    name.removeprefix(SHIFT),
                    device=where,
                    builder=build,
                    progress=display,
                    seconds=extra,
                )
            manifest.keep_warnings(folder, study, warnings)
        return results.publish(folder, study, Criteria())


def _check_enough(model: object, options: SetOptions) -> None:
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise InputError(
            f"evaluate takes the folder of a saved model, got a {type(model).__name__}. "
            "Pass what `train` returned."
        )
    if options.test is None and options.anomaly:
        raise InputError("--anomaly needs normal images to compare with. Add --test DATA.")
    if options.test is None and not options.shift:
        raise InputError("There is nothing to measure on. Add --test DATA or --shift NAME=DATA.")


def _describe(model: Classifier, description: Mapping[str, Any], device: str) -> dict[str, Any]:
    return {
        "data": None,
        "model": model.architecture.name,
        "pretrained": description.get("pretrained", False),
        **dict(zip(("channels", "height", "width"), model.input_shape, strict=True)),
        "device": device,
        "precision": None,
        "recipe": description.get("recipe"),
        "splits": None,
    }


def _fingerprint(model: Path) -> str:
    digest = hashlib.sha256((model / saved.DESCRIPTION).read_bytes())
    with (model / saved.WEIGHTS).open("rb") as weights:
        return hashlib.file_digest(weights, lambda: digest).hexdigest()
