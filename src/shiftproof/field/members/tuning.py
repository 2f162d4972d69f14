"""Fine-tuned backbones, for images that the frozen ones cannot tell apart."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core.errors import InputError, unsaid
from shiftproof.core.progress import Progress
from shiftproof.core.text import duration, file_name
from shiftproof.data.image_set import ImageSet
from shiftproof.features.backbones import SMALL, Frozen
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.members import planning
from shiftproof.field.members.planning import DINO, MOBILENET
from shiftproof.fitting.context import FitContext, prepare
from shiftproof.fitting.dry_run import dry_run
from shiftproof.fitting.fit import fits_of
from shiftproof.fitting.options import TrainingOptions
from shiftproof.fitting.run import RunError, as_run_error, learn
from shiftproof.methods.spec import parse_spec
from shiftproof.models import saved
from shiftproof.models.damage import is_whole
from shiftproof.models.start import Start
from shiftproof.training.checkpoints import FOLDER, Checkpoint
from shiftproof.training.hardware import Hardware

_MOST_IMAGES = 1000
_TRAINED_ON = "trained_on"


@dataclass(frozen=True)
class Tuning:
    """One way to fine-tune. Changed colours and shapes keep it from the training site's look."""

    backbone: str
    megabytes: float
    method: str = "wise+trivialaugment"
    size: int | None = None

    @property
    def title(self) -> str:
        return f"fine-tuned {planning.title(self.backbone)}"


# The cheapest first. A small network needs a higher rate, and has less to lose.
_USUAL = (
    Tuning(
        MOBILENET.name,
        MOBILENET.megabytes,
        "wise:alpha=0.8+trivialaugment:epochs=8:lr=0.0003",
        size=160,
    ),
    Tuning(DINO.name, DINO.megabytes, size=112),
)


@dataclass(frozen=True, eq=False)
class Tuner:
    """Keeps its networks in `folder`. `frozen` are the backbones that have read the images."""

    inputs: Inputs
    frozen: Sequence[Frozen]
    train: ImageSet
    folder: Path

    @property
    def tunings(self) -> Sequence[Tuning]:
        """Those that the size limit allows. Of a user's own backbones, the smallest first."""
        options = self.inputs.options
        own = [Tuning(each.name, each.megabytes) for each in self.frozen if not each.has_trained]
        tunings = _USUAL if own and not options.models else sorted(own, key=lambda x: x.megabytes)
        limit = options.max_megabytes or math.inf
        return [each for each in tunings if options.fine_tune and each.megabytes < limit]

    def has(self, names: Sequence[str]) -> bool:
        return set(names) <= {x.backbone for x in self.tunings if is_whole(self._place(x))}

    def tune_until(self, deadline: float, images: int) -> tuple[list[str], list[str]]:
        """The backbones that were fine-tuned in time to read `images`, and notes on the rest."""
        tuned, notes = [], []
        for tuning in self.tunings:
            try:
                if not is_whole(self._place(tuning)):
                    context, spec = self._context(tuning), parse_spec(tuning.method)
                    estimate = dry_run(context, spec)
                    deadline -= images * estimate.seconds_per_image
                    if (lacking := time.monotonic() + estimate.run_seconds - deadline) > 0:
                        budget = math.ceil(self.inputs.options.budget + lacking / 60)
                        notes.append(f"With --budget {budget}, it would try a {tuning.title}.")
                        break
                    self._fine_tune(tuning, context, estimate.run_seconds)
                tuned.append(tuning.backbone)
            except (InputError, RunError) as error:
                notes.append(f"A {tuning.title} could not be tried: {str(error).rstrip('.')}.")
        return tuned, notes

    def load(self, names: Sequence[str]) -> tuple[list[Frozen], Tensor]:
        """Also says (N,) which of the training images they have met."""
        options, canvas = self.inputs.options, self.frozen[0].backbone.canvas
        hardware = Hardware.choose(str(self.frozen[0].extractor.device), options.float_precision)
        loaded, trained_on = [], set[str]()
        for tuning in (each for each in self.tunings if each.backbone in names):
            start = Start.of(place := self._place(tuning), pretrained=True)
            own = start.preprocessing()
            assert own is not None
            frozen = Frozen.load(start, own, canvas, hardware.device, hardware.dtype)
            loaded.append(
                replace(frozen, name=tuning.title, has_trained=False, tuned_by=tuning.method)
            )
            trained_on.update(saved.describe(place)[_TRAINED_ON])
        return loaded, torch.tensor([name in trained_on for name in self.train.names])

    def _fine_tune(self, tuning: Tuning, context: FitContext, seconds: float) -> None:
        spec, progress, place = parse_spec(tuning.method), self.inputs.progress, self._place(tuning)
        context = replace(context, checkpoints=Checkpoint(place / FOLDER))
        progress.note(f"Trying a {tuning.title}; expect about {duration(seconds)}.")
        progress.expect(seconds)
        task = progress.task("Fine-tuning", len(fits_of(spec, 0)), seconds)
        with as_run_error(), unsaid(), task as advance:
            model = learn(context, spec, 0, advance).learner.model
        saved.save(model, place, {"method": spec.text, _TRAINED_ON: context.splits.train.names})
        context.checkpoints.remove()

    def _place(self, tuning: Tuning) -> Path:
        """Other images, names or weights get another folder."""
        starts = [x.extractor.weights_digest for x in self.frozen if x.name == tuning.backbone]
        known = (tuning, starts, self.train.names, self.train.fingerprint())
        digest = hashlib.sha256(repr(known).encode()).hexdigest()[:12]
        return self.folder / f"{file_name(Path(tuning.backbone).name)}-{digest}"

    def _context(self, tuning: Tuning) -> FitContext:
        options, canvas = self.inputs.options, self.frozen[0].backbone.canvas
        is_small = max(canvas.shape[1:]) <= SMALL
        training = TrainingOptions(
            model=tuning.backbone,
            pretrained=True,
            size=tuning.size and (min(tuning.size, 2 * SMALL) if is_small else tuning.size),
            limit=_MOST_IMAGES,
            skip_bad=options.skip_bad,
            device=options.device,
            precision=options.float_precision,
            fit=options.fit or "squash",  # As the canvas.
            pixel_range=options.pixel_range,
            bands=options.bands,
        )
        source = self.inputs.training_part(2 * _MOST_IMAGES)
        with unsaid():
            return prepare({"train": source}, training, Progress(visible=False))
