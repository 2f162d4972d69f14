"""A study's backbones, each with its own size, recipe and methods, on the same splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shiftproof.core.errors import InputError, did_you_mean, warn
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import corruption_levels
from shiftproof.core.text import a_few, file_name
from shiftproof.fitting.context import FitContext
from shiftproof.fitting.options import TrainingOptions
from shiftproof.methods.catalogue import default_methods
from shiftproof.methods.controls import with_controls
from shiftproof.methods.spec import Spec, parse_specs
from shiftproof.models.hugging_face import zero_shot
from shiftproof.models.start import Model, Start
from shiftproof.study.options import StudyOptions
from shiftproof.study.prepare.eval_sets import Sets
from shiftproof.study.prepare.study import prepare_study


@dataclass(frozen=True, eq=False)
class PreparedBackbone:
    """One backbone's part of a study.

    Attributes:
        tag: What follows the `@` in its methods' names. Those of the first backbone have none.
        options: From these and `checkpoints`, `prepare_study` gives `context` and `sets` again.
    """

    tag: str | None
    options: StudyOptions
    checkpoints: Path
    context: FitContext
    sets: Sets
    specs: Sequence[Spec]


def prepare_backbones(
    options: StudyOptions,
    checkpoints: Path,
    begun: Mapping[str | None, Mapping[str, Any]],
    progress: Progress,
) -> list[PreparedBackbone]:
    """`begun` has each backbone's settings, by tag, of the study that this one continues."""

    def prepared(tag: str | None, own: StudyOptions) -> PreparedBackbone:
        place = checkpoints if tag is None else checkpoints / "backbones" / file_name(tag)
        own = replace(own, more_models=(), begun_with=begun.get(tag, begun.get(None)))
        context, sets = prepare_study(own, place, progress)
        specs = [
            spec.on(tag) for spec in _specs(own, context, [context.factory.start.name, *named])
        ]
        return PreparedBackbone(tag, own, place, context, sets, specs)

    named = _by_name(options.training, options.more_models) if options.more_models else {}
    first = prepared(None, replace(options, training=next(iter(named.values()), options.training)))
    alike = replace(
        options, known_copies=first.context.copies.found, quick_images=first.context.quick_images
    )
    later = [prepared(name, replace(alike, training=own)) for name, own in list(named.items())[1:]]
    for other in later:
        if corruption_levels(other.sets.corruptions) != corruption_levels(first.sets.corruptions):
            raise InputError(
                f"--corruptions {options.sets.corruptions} are other ones at the size of "
                f"{other.tag}. Give all models one --size, or choose other corruptions."
            )
    return [first, *later]


def _by_name(training: TrainingOptions, more: Sequence[Model]) -> dict[str, TrainingOptions]:
    """Each model's options. Text and `build` go only to the models that can use them."""
    named: dict[str, TrainingOptions] = {}
    for model in (training.model, *more):
        if model is None:
            raise InputError("A list of models holds None. Give each one by its name.")
        is_on_disk = Path(str(model).rpartition("=")[2]).expanduser().exists()
        build = training.build if is_on_disk else None
        start, own = Start.of(model, training.pretrained, build), replace(training, model=model)
        if start.name in named:
            raise InputError(
                f"Two models are called {start.name}. Give each once, and give functions that "
                "build networks different names."
            )
        text = own if start.reads_text else replace(own, prompt=None, describe={})
        named[start.name] = replace(text, build=build)
    has_text = [bool(own.prompt or own.describe) for own in named.values()]
    if (training.prompt or training.describe) and not any(has_text):
        raise zero_shot.no_text_tower(" or ".join(named))
    return named


def _specs(options: StudyOptions, context: FitContext, names: Sequence[str]) -> list[Spec]:
    """The methods for one of the models `names`, without their `@`."""
    epochs, name = context.recipe.epochs, context.factory.start.name
    asked = options.specs or parse_specs(
        default_methods(pretrained=context.factory.pretrained, epochs=epochs)
    )
    for spec in asked:
        if spec.backbone is not None and spec.backbone not in names:
            raise InputError(
                f"{spec.text}: no --model is called {spec.backbone!r}"
                f"{did_you_mean(spec.backbone, names)}. After the @, write one of "
                f"{a_few(list(dict.fromkeys(names)))}."
            )
    specs = list(dict.fromkeys(spec.on(None) for spec in asked if spec.backbone in (None, name)))
    if not specs:
        raise InputError(f"No method runs on {name}. Add one without an @, or drop that --model.")
    if context.blocks and (whole := [spec.text for spec in specs if spec.needs_images]):
        warn(
            f"{a_few(whole)} must train the whole network, while the other methods train only its "
            "last blocks. That takes longer, and may explain a difference between them."
        )
    return with_controls(specs, epochs) if options.controls else specs
