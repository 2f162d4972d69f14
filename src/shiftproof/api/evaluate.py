"""Measure one model."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.errors import InputError, collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.field.audit import audited
from shiftproof.field.folder import FieldFolder
from shiftproof.field.options import FieldOptions
from shiftproof.jobs.echo import flags
from shiftproof.jobs.folder import check_outside
from shiftproof.models.architectures import Builder
from shiftproof.models.loading import load_any
from shiftproof.models.metadata import ModelMetadata
from shiftproof.study.evaluation import EvaluationOptions, evaluate_on_sets
from shiftproof.study.results import command_line
from shiftproof.training.hardware import choose_device


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, FieldOptions, EvaluationOptions, ModelMetadata):
    model: StrPath | nn.Module = dataclasses.field(kw_only=False)
    out: StrPath
    device: str | None = None
    build: Builder | None = None


@taking(_Arguments)
def evaluate(given: _Arguments) -> dict[str, Any]:
    """Measure `model`, and write a study with its report into `out`.

    `model` is a saved model's folder, a timm name, `hf:NAME`, an ONNX file or an `nn.Module`.
    The other arguments are the options of `shiftproof evaluate`. Any data may also be a
    `torch.utils.data.Dataset` of (image, label). A saved network of your own needs `build`.
    With `field`, it writes a list and a page for labelling, and `labels` give its accuracy there.

    Returns:
        The content of `results.json`.

    Raises:
        InputError: If an input cannot be used.
    """
    field, sets = given.group(FieldOptions), given.group(EvaluationOptions)
    out, metadata = Path(given.out), given.group(ModelMetadata)
    display, folder = Progress(given.progress), FieldFolder(out)
    has_sets = field.field is None or any(x is not None for x in sets.all_data())
    if field.field is not None:
        check_outside(out, [field.field, *sets.all_data()])
        folder.check_ours("field-evaluation")
        out = folder.study  # Any other sets get a study of their own inside the folder.
    if has_sets:
        sets.check(out)
    elif sets.alter or sets.sharpness or sets.train or sets.adapt:
        raise InputError(
            "--alter, --adapt and --sharpness do not apply to --field. Add --test DATA."
        )
    device = choose_device(given.device)
    with collected_warnings() as warnings:
        loaded = load_any(given.model, metadata, given.build, encoding=given.encoding)
        loaded.model.place(device)
        if loaded.warning:
            warn(loaded.warning)
        typed = flags(**_as_typed(metadata))
        on_sets = partial(evaluate_on_sets, loaded, sets, out, display, typed, list(warnings))
        if field.field is None:
            return on_sets()
        words = [*(command_line.set_flags(sets) if has_sets else ()), *typed]
        with audited(loaded, field, folder, display, words, sets.skip_bad) as content:
            if has_sets:
                study = on_sets()
                method = study["methods"][0] | {"summary": content["methods"][0]["summary"]}
                content |= {"study": out.name, "methods": [method], "runs": study["runs"]}
            return folder.publish(content | {"warnings": warnings})


def _as_typed(metadata: ModelMetadata) -> dict[str, object]:
    """Lists are joined by commas, but `--prompt` repeats."""
    return vars(metadata) | {
        name: ",".join(map(str, value))
        for name, value in vars(metadata).items()
        if isinstance(value, list | tuple) and name != "prompt"
    }
