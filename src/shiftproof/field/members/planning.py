"""Which backbones to use, and how many images they can read within the budget."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftproof.core.text import counted, duration
from shiftproof.field.images.sample import MOST_SAMPLED
from shiftproof.models.shortcuts import EXACT, Shortcuts

USUAL_BUDGET = 10  # minutes
_FOR_BACKBONES, _FOR_A_TRAINING = 0.7, 0.15  # of the budget. There may be two trainings in a run.
_USUAL_STEPS, _FEWEST_STEPS, _MOST_STEPS = 150, 40, 1200
USUAL_PACE = {"cpu": 0.035, "mps": 0.008, "cuda": 0.002}
"""Seconds for a cost of 1. The CPU's is that of two cores; the others are guesses."""
_FEWEST_TRAINING, _FEWEST_PER_CLASS, _FEWEST_FIELD = 200, 8, 100


@dataclass(frozen=True)
class Published:
    """`cost` is the time for an image at 224 px, where DINOv2's is 1.

    Attributes:
        shortcuts: Those that have been shown to cost it little accuracy in the field.
    """

    name: str
    title: str
    cost: float
    download_megabytes: int
    megabytes: int
    shortcuts: Shortcuts = EXACT
    any_size: bool = True

    @property
    def repository(self) -> str:
        return self.name.removeprefix("hf:") if "/" in self.name else f"timm/{self.name}"


_MERGED = Shortcuts(eight_bit=True, merged_blocks=6)
SIGLIP = Published("hf:google/siglip-base-patch16-224", "SigLIP", 2.5, 815, 372, _MERGED, False)
DINO = Published("hf:facebook/dinov2-small", "DINOv2", 1.0, 88, 88, _MERGED)
CONVNEXT = Published("convnext_tiny.fb_in22k", "ConvNeXt", 1.1, 179, 111, Shortcuts(eight_bit=True))
MOBILENET = Published("mobilenetv3_large_100.ra_in1k", "MobileNetV3", 0.15, 22, 17)
RESNET = Published("resnet18.a1_in1k", "ResNet-18", 0.3, 47, 45)
SIDE = 112  # px, for the layout, the trained member, and small images

BEST = (SIGLIP, DINO, CONVNEXT)
"""Three ways of pretraining, which lean on different features and so fail on different images."""

PUBLISHED = {each.name: each for each in (*BEST, MOBILENET, RESNET)}
FALLBACKS = (BEST, (SIGLIP, DINO), (SIGLIP,), (DINO, CONVNEXT), (DINO,), (MOBILENET,))
FOR_SMALL_IMAGES = ((DINO, CONVNEXT), (DINO,), (MOBILENET,))


@dataclass(frozen=True)
class Plan:
    """`training_images` and `field_images` are the most that are read. None reads all.

    Attributes:
        notes: What was left out, and why.
        pace: Seconds for a cost of 1.
    """

    backbones: Sequence[str]
    training_images: int | None = None
    field_images: int = MOST_SAMPLED
    notes: Sequence[str] = ()
    pace: float = USUAL_PACE["cpu"]


def training_steps(budget: float, seconds_a_step: float) -> int:
    """For one training of the trained member. 0 if too few would fit to be of use."""
    wanted = min(_MOST_STEPS, _USUAL_STEPS * max(1, budget / USUAL_BUDGET))
    steps = int(min(wanted, 60 * budget * _FOR_A_TRAINING / max(seconds_a_step, 1e-9)))
    return steps if steps >= _FEWEST_STEPS else 0


@dataclass(frozen=True)
class Workload:
    """Numbers of images and classes, the budget in minutes, and the devices that share the work."""

    training: int
    field: int
    classes: int
    budget: float
    devices: int = 1

    @property
    def seconds(self) -> float:
        return 60 * self.budget * _FOR_BACKBONES * self.devices

    @property
    def whole(self) -> int:
        return self.training + min(self.field, MOST_SAMPLED)

    @property
    def fewest(self) -> tuple[int, int]:
        """Below so many training and field images, cheaper backbones are the smaller loss."""
        training = max(_FEWEST_TRAINING, _FEWEST_PER_CLASS * self.classes)
        return min(self.training, training), min(self.field, _FEWEST_FIELD)

    def affords(self, seconds_per_image: float, *, whole: bool = False) -> bool:
        return seconds_per_image * (self.whole if whole else sum(self.fewest)) <= self.seconds

    def plan(self, backbones: Sequence[str], seconds_per_image: float, notes: list[str]) -> Plan:
        if not self.affords(seconds_per_image):
            notes = [*notes, self._overrun(seconds_per_image)]
        affordable = max(int(self.seconds / max(seconds_per_image, 1e-9)), sum(self.fewest))
        if affordable >= self.whole:
            return Plan(backbones, notes=notes)
        training, field = self.fewest
        share = max(affordable // 3, affordable - self.training)
        field = max(field, min(share, self.field, MOST_SAMPLED, affordable - training))
        training = affordable - field
        read = [
            f"{some:,} of the {every:,} {kind} images"
            for kind, some, every in (
                ("training", training, self.training),
                ("field", field, self.field),
            )
            if some < every
        ]
        note = (
            f"Within the budget it reads a random {' and '.join(read)}. "
            f"{self.budget_for(seconds_per_image)} would lift that limit."
        )
        return Plan(backbones, training, field or MOST_SAMPLED, [*notes, note])

    def budget_for(self, seconds_per_image: float) -> str:
        return f"--budget {int(self.whole * seconds_per_image * self.budget / self.seconds) + 1}"

    def _overrun(self, seconds_per_image: float) -> str:
        images = sum(self.fewest)
        return (
            f"It needs at least {counted(images, 'image')}, which take about "
            f"{duration(images * seconds_per_image / self.devices)} here. That is over the budget."
        )


def titles(names: Sequence[str]) -> str:
    """Backbones inside a sentence."""
    *first, last = (title(name) for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def title(name: str) -> str:
    return PUBLISHED[name].title if name in PUBLISHED else name
