"""The command line that repeats a study."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from shiftproof.fitting.context import FitContext
from shiftproof.fitting.options import TrainingOptions
from shiftproof.jobs.echo import flags, word
from shiftproof.models.start import Model
from shiftproof.study.options import SetOptions, StudyOptions


def compare_words(options: StudyOptions, contexts: Sequence[FitContext]) -> list[str]:
    """Without the methods, the seeds and the criteria, which a later command may change."""
    sets, context = options.sets, contexts[0]
    if sets.corruptions in ("quick", "bar") and context.factory.pretrained:
        sets = replace(sets, corrupted_images=sets.corrupted_images or context.quick_images)
    return [
        *("shiftproof", "compare", word(options.data)),
        *_training_flags(options.training, options.more_models, contexts),
        *flags(**vars(options.target)),
        *set_flags(sets),
        *flags(sharpness=options.sharpness or None, **options.reading_options()),
    ]


def _training_flags(
    options: TrainingOptions, more: Sequence[Model], contexts: Sequence[FitContext]
) -> list[str]:
    """What was given, and the defaults that another device would choose otherwise."""
    factory, side = contexts[0].factory, contexts[0].factory.geometry.height
    chosen = {
        "model": [options.model or factory.start.name, *more],
        "pretrained": options.pretrained if options.model else None,
        "size": options.size or (side if options.model is None and factory.pretrained else None),
        "blocks": contexts[0].blocks,
        "skip_bad": options.skip_bad or None,
        "compile": options.compile or None,
        "epochs": _if_shared({context.recipe.epochs for context in contexts}),
        "batch_size": _if_shared({context.recipe.batch_size for context in contexts}),
    }
    return flags(**vars(options) | chosen)


def _if_shared(values: set[int]) -> int | None:
    return values.pop() if len(values) == 1 else None


def methods_word(entries: Sequence[Mapping[str, Any]], first_model: str) -> str:
    """What `--methods` takes. A method keeps its `@` unless it ran on every backbone."""
    pairs = [(e["method"].partition("@")[0], e.get("backbone", first_model)) for e in entries]
    models = {model for _, model in pairs}
    texts = (
        text if all((text, other) in pairs for other in models) else f"{text}@{model}"
        for text, model in pairs
    )
    return ",".join(dict.fromkeys(texts))


def set_flags(options: SetOptions) -> list[str]:
    given = {each.name: getattr(options, each.name) for each in fields(SetOptions)}
    return flags(**given | {"adapt": options.adapt or None})
