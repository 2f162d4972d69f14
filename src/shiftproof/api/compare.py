"""`compare`, with the command's options as keywords."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.data.sources import Data
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting.options import TrainingOptions
from shiftproof.methods.spec import parse_specs
from shiftproof.models.start import Model
from shiftproof.study.options import PlanOptions, SetOptions, StudyOptions
from shiftproof.study.study import run_study
from shiftproof.verdict import Criteria


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, TrainingOptions, Target, SetOptions, Criteria, PlanOptions):
    data: Data = field(kw_only=False)
    out: StrPath
    methods: str | Sequence[str] | None = None
    model: Model | Sequence[Model] | None = None  # type: ignore[assignment]


@taking(_Arguments)
def compare(given: _Arguments) -> dict[str, Any]:
    """Compare training methods on `data`, and write a study with its report into `out`.

    The arguments are the options of `shiftproof compare`. Any data may also be a
    `torch.utils.data.Dataset` of (image, label), and `model` a function that builds an
    `nn.Module`. With a list as `model`, the methods run on each of those backbones. Called again
    with the same `out`, it goes on from its checkpoints.

    Returns:
        The content of `results.json`.

    Raises:
        InputError: Before training starts, if an input cannot be used. Also at the end, with
            the report written, if the recommended model errs too often for `max_error`.
    """
    models: Any = given.model if isinstance(given.model, list | tuple) else [given.model]
    first, *more = models or [None]
    options = StudyOptions(
        data=given.data,
        specs=None if given.methods is None else parse_specs(given.methods),
        **vars(given.group(PlanOptions)),
        training=replace(given, model=first).group(TrainingOptions),
        more_models=more,
        target=given.group(Target),
        sets=given.group(SetOptions),
        criteria=given.group(Criteria),
    )
    return run_study(options, Path(given.out), Progress(given.progress))
