"""Fine-tuned backbones, for images that the frozen ones cannot tell apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core.errors import InputError, unsaid
from shiftproof.core.progress import Progress
from shiftproof.core.text import duration, file_name
from shiftproof.data.image_set import ImageSet
from shiftproof.features.backbones import SMALL, Frozen
from shiftproof.field import planning
from shiftproof.field.inputs import Inputs
from shiftproof.methods.spec import parse_spec
from shiftproof.models import saved
from shiftproof.models.damage import is_whole
from shiftproof.models.start import Start
from shiftproof.study.options import TrainingOptions
from shiftproof.study.prepare.context import StudyContext, prepare
from shiftproof.study.run.dry_run import dry_run
from shiftproof.study.run.fit import fits_of
from shiftproof.study.run.run import RunError, as_run_error, learn
from shiftproof.training.checkpoints import FOLDER, Checkpoint

_MOST_IMAGES = 1000
_TRAINED_ON = "trained_on"


@dataclass(frozen=True)
class Tuning:
    """One way to fine-tune. Changed colours and shapes keep it from the training site's look."""

    backbone: str
    method: str = "wise+trivialaugment"
    size: int | None = None

    @property
    def title(self) -> str:
        return f"fine-tuned {planning.title(self.backbone)}"


# The cheapest first. A small network needs a higher rate, and has less to lose.
_USUAL = (
    Tuning(planning.MOBILENET.name, "wise:alpha=0.8+trivialaugment:epochs=8:lr=0.0003", 160),
    Tuning(planning.DINO.name, size=112),
)


@dataclass(frozen=True, eq=False)
class Tuner:
    """Keeps its networks in `folder`. `frozen` are the backbones that have read the images."""

    inputs: Inputs
    frozen: Sequence[Frozen]
    train: ImageSet
    folder: Path
    _contexts: dict[Tuning, StudyContext] = field(default_factory=dict)

    @property
    def tunings(self) -> Sequence[Tuning]:
        """Of a user's own backbones, the smallest first."""
        untrained = [each for each in self.frozen if not each.has_trained]
        if not self.inputs.options.models:
            return _USUAL if untrained else ()
        return [Tuning(each.name) for each in sorted(untrained, key=lambda x: x.megabytes)]

    def within(self, seconds: float, images: int) -> tuple[list[str], list[str]]:
        """The backbones that can be fine-tuned and read `images` in time, and notes on the rest."""
        chosen, notes = [], []
        for tuning in self.tunings:
            try:
                estimate = dry_run(self._context(tuning), parse_spec(tuning.method))
            except InputError as error:
                notes.append(f"A {tuning.title} could not be tried. {error}")
                continue
            if not is_whole(self._place(tuning)):
                seconds -= estimate.run_seconds + images * estimate.seconds_per_image
            if seconds < 0:
                budget = math.ceil(self.inputs.options.budget - seconds / 60)
                notes.append(f"A {tuning.title} might do better. --budget {budget} would try it.")
                break
            chosen.append(tuning.backbone)
        return chosen, notes

    def load(self, names: Sequence[str]) -> tuple[list[Frozen], Tensor]:
        """Fine-tunes those that are not at hand. Also says (N,) which images they trained on."""
        extractor, canvas = self.frozen[0].extractor, self.frozen[0].backbone.canvas
        loaded, trained_on = [], set[str]()
        for tuning in (each for each in self.tunings if each.backbone in names):
            if not is_whole(place := self._place(tuning)):
                self._fine_tune(tuning, place)
            start = Start.of(place, pretrained=True)
            own = start.preprocessing()
            assert own is not None
            frozen = Frozen.load(start, own, canvas, extractor.device, extractor.dtype)
            loaded.append(
                replace(frozen, name=tuning.title, has_trained=False, tuned_by=tuning.method)
            )
            trained_on.update(saved.describe(place)[_TRAINED_ON])
        return loaded, torch.tensor([name in trained_on for name in self.train.names])

    def _fine_tune(self, tuning: Tuning, place: Path) -> None:
        spec, progress = parse_spec(tuning.method), self.inputs.progress
        context = replace(self._context(tuning), checkpoints=Checkpoint(place / FOLDER))
        seconds = dry_run(context, spec).run_seconds
        progress.note(f"Trying a {tuning.title}; expect about {duration(seconds)}.")
        progress.expect(seconds)
        try:
            with (
                as_run_error(),
                unsaid(),
                progress.task("Fine-tuning", len(fits_of(spec, 0)), seconds) as advance,
            ):
                model = learn(context, spec, 0, advance).learner.model
        except RunError as error:
            raise InputError(
                f"The {tuning.title} failed: {error}. A lower --budget leaves it out."
            ) from error
        saved.save(model, place, {"method": spec.text, _TRAINED_ON: context.splits.train.names})
        context.checkpoints.remove()

    def _place(self, tuning: Tuning) -> Path:
        name = file_name(Path(tuning.backbone).name)
        return self.folder / f"{name}-{self.train.fingerprint()[:12]}"

    def _context(self, tuning: Tuning) -> StudyContext:
        if tuning not in self._contexts:
            options, canvas = self.inputs.options, self.frozen[0].backbone.canvas
            is_small = max(canvas.shape[1:]) <= SMALL
            training = TrainingOptions(
                model=tuning.backbone,
                pretrained=True,
                size=tuning.size and (min(tuning.size, 2 * SMALL) if is_small else tuning.size),
                limit=_MOST_IMAGES,
                skip_bad=options.skip_bad,
                device=options.device,
                precision=options.precision,
                fit=options.fit or "squash",  # As the canvas.
                pixel_range=options.pixel_range,
                bands=options.bands,
            )
            source = self.inputs.training_part(2 * _MOST_IMAGES)
            with unsaid():
                self._contexts[tuning] = prepare({"train": source}, training, Progress(False))
        return self._contexts[tuning]
