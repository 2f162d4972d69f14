"""The members that `auto` can have: chosen for the data and the budget, downloaded, and loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.data.geometry import Geometry
from shiftproof.data.pixels import Pixels
from shiftproof.features.backbones import SMALL, Frozen, canvas_for
from shiftproof.field.members import planning
from shiftproof.field.members.planning import PUBLISHED, SIDE, Plan, Published, Workload
from shiftproof.field.options import INT8, AutoOptions
from shiftproof.models.architectures import OURS
from shiftproof.models.hugging_face import downloads
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.readouts import LAYOUT, PATCHES, POOLED, dino_in
from shiftproof.models.shortcuts import EXACT, Shortcuts
from shiftproof.models.shortcuts.eight_bit import multiplies_integers
from shiftproof.models.start import Start
from shiftproof.training.hardware import Hardware

_IN_FLOATS_MEGABYTES = 620  # The three best backbones, with their head and references.
_HEAD_MEGABYTES = 5  # About what a small model's head and references take.
_OPERATIONS = 12e9  # for a cost of 1

Reader = Callable[[Geometry, int], Pixels]
"""So many of the images, at a size."""


@dataclass(frozen=True, eq=False)
class Loader:
    """Loads each member once. `shape` is (channels, height, width) of a typical image."""

    shape: tuple[int, int, int]
    hardware: Hardware
    progress: Progress
    options: AutoOptions = field(default_factory=AutoOptions)
    _starts: dict[str, tuple[Start, Preprocessing]] = field(default_factory=dict)
    _loaded: dict[tuple[str, Geometry, str], Frozen] = field(default_factory=dict)

    def plan(self, work: Workload, read: Reader) -> Plan:
        """Only a `--budget` has the machine timed. A busy one must not get a poorer model."""
        pace, names, notes = planning.USUAL_PACE[self.hardware.device.type], self.options.models, []
        if self.options.budget is not None:
            timed = self.load(names or [planning.DINO.name])
            pace = sum(_seconds(x, read) for x in timed) / sum(map(self.cost, timed))
        if names:
            cost = sum(map(self.cost, self.load(names)))
        else:
            chosen = self._affordable(pace, work)
            names, cost = [each.name for each in chosen], self._cost_of(chosen)
            if left := [each.name for each in planning.BEST if each not in chosen]:
                needed = work.budget_for(pace * self._cost_of(planning.BEST))
                notes = [
                    f"The budget leaves out {planning.titles(left)}. "
                    f"With {needed}, all would be used."
                ]
        return replace(work.plan(names, pace * cost, notes), pace=pace)

    def load(self, names: Sequence[str]) -> list[Frozen]:
        canvas = self.options.applied_to(canvas_for(self.shape, [self.start(x)[1] for x in names]))
        return [self._member(name, canvas, POOLED) for name in names]

    def layout(self, canvas: Geometry) -> Frozen | None:
        """Only the default networks are joined by one that the user has not named."""
        return None if self.options.models else self._member(planning.RESNET.name, canvas, LAYOUT)

    def patches(self, pooled: Sequence[Frozen]) -> Frozen | None:
        """It is yet to be fitted."""
        found = (
            x for x in pooled if x.architecture.source == "huggingface" and dino_in(x.backbone)
        )
        dino = next(found, None)
        return dino and self._member(dino.name, dino.backbone.canvas, PATCHES)

    def cost(self, member: Frozen) -> float:
        own = member.backbone.preprocessing.geometry
        if member.name in PUBLISHED:
            return PUBLISHED[member.name].cost * own.height * own.width / 224**2
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter, torch.no_grad():
            member.backbone(member.backbone.canvas.blank(1).to(member.extractor.device))
        return max(1, counter.get_total_flops()) / _OPERATIONS

    def start(self, name: str) -> tuple[Start, Preprocessing]:
        if name not in self._starts:
            published = PUBLISHED.get(name)
            if published and not downloads.is_downloaded(published.repository):
                self.progress.note(
                    f"Downloading {published.title} ({published.download_megabytes} MB, once) "
                    f"from huggingface.co/{published.repository}"
                )
            if name in OURS:
                raise InputError(
                    f"{name} has no pretrained weights. Train it with `shiftproof train DATA "
                    f"--model {name} --out DIR`, and give that folder as --model."
                )
            start = Start.of(name, pretrained=True)
            if (own := start.preprocessing()) is None:
                raise InputError(
                    f"{name} does not say how its images are prepared. Choose another."
                )
            is_shrunk = self.are_small or published is planning.RESNET
            if published and published.any_size and is_shrunk and not self.options.models:
                own = replace(own, geometry=replace(own.geometry, height=SIDE, width=SIDE))
            self._starts[name] = (
                start,
                replace(own, geometry=replace(own.geometry, crop_fraction=1.0)),
            )
        return self._starts[name]

    @property
    def are_small(self) -> bool:
        return max(self.shape[1:]) <= SMALL

    def _member(self, name: str, canvas: Geometry, readout: str) -> Frozen:
        if (name, canvas, readout) not in self._loaded:
            shortcuts = self._shortcuts(name, readout)
            is_exact = shortcuts.eight_bit or readout != POOLED
            dtype, device = torch.float32 if is_exact else self.hardware.dtype, self.hardware.device
            frozen = Frozen.load(*self.start(name), canvas, device, dtype, shortcuts, readout)
            self._loaded[name, canvas, readout] = replace(frozen, name=name)
        return self._loaded[name, canvas, readout]

    def _affordable(self, pace: float, work: Workload) -> list[Published]:
        """The best set that the budget allows, with a member that the size limit allows."""
        sets = planning.FOR_SMALL_IMAGES if self.are_small else planning.FALLBACKS
        fitting = (own for own in sets if work.affords(pace * self._cost_of(own)))
        is_whole = work.affords(pace * self._cost_of(planning.BEST), whole=True)
        chosen = list(planning.BEST if is_whole else next(fitting, sets[-1]))
        if self.options.max_megabytes and not any(map(self._fits_alone, chosen)):
            small = (x for x in (planning.DINO, planning.MOBILENET) if x not in chosen)
            chosen += [x for x in small if x is planning.MOBILENET or self._fits_alone(x)][:1]
        return chosen

    def _fits_alone(self, published: Published) -> bool:
        room = (self.options.max_megabytes or torch.inf) - _HEAD_MEGABYTES
        return published.megabytes / 4 <= room and self.load([published.name])[0].megabytes <= room

    def _shortcuts(self, name: str, readout: str) -> Shortcuts:
        """By default they are taken where they save time, or where the size matters."""
        options = self.options
        is_tight = (options.max_megabytes or torch.inf) < _IN_FLOATS_MEGABYTES
        pays = is_tight or multiplies_integers(self.hardware.device)
        if name not in PUBLISHED or not (options.precision == INT8 if options.precision else pays):
            return EXACT
        own = PUBLISHED[name].shortcuts
        # A small image has no token to spare, and a defect may lie in any.
        return replace(own, merged_blocks=0) if self.are_small or readout == PATCHES else own

    def _cost_of(self, chosen: Sequence[Published]) -> float:
        shrunk = (SIDE / 224) ** 2 if self.are_small else 1
        return sum(each.cost * (shrunk if each.any_size else 1) for each in chosen)


def _seconds(member: Frozen, read: Reader) -> float:
    """For an image. The cache keeps the time with the features, so a second run plans alike."""
    size = member.extractor.batch_size
    images = read(member.backbone.canvas, 2 * size)
    # The first batch warms the device up, so the quicker one counts.
    batches = (images.subset(slice(at, at + size)) for at in range(0, len(images), size))
    return min(member.extractor.features(own).seconds / len(own) for own in batches)
