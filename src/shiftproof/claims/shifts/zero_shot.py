"""WiSE-FT and BANG from SigLIP's zero-shot head, as they were published from CLIP's."""

from collections.abc import Sequence
from dataclasses import replace

from shiftproof.claims.checks import Check, versus
from shiftproof.claims.claim import Claim
from shiftproof.claims.findings import LOWER
from shiftproof.claims.measures.corrupted import Corrupted
from shiftproof.claims.measures.measure import CLEAN, Column
from shiftproof.claims.settings import on_a_gpu
from shiftproof.claims.shifts.experiment import CONFIDENCE, FIELD, HOME, OnShifts
from shiftproof.claims.shifts.training import Trained
from shiftproof.claims.studies import Studies
from shiftproof.claims.study import StudyConfig
from shiftproof.fitting.options import TrainingOptions

_SIGLIP, _START = "hf:google/siglip-base-patch16-224", "wise:alpha=0"


def _methods(tuned: str) -> tuple[str, ...]:
    """The last is BANG's fine-tuning, with no averaging: the control."""
    return tuned, _START, *(f"{tuned}+{x}" for x in ("wise", "bang", "mixup:alpha=0.4+smooth"))


# The start is good where it scored over 90% in the field at 224 px, as only these two of the six
# shifts of `real-shifts` did. It scored under 65% on the poor ones.
_SHIFTS = {"good start": ("office", "pacs"), "poor start": ("aerial", "blood")}
# The zero-shot head survives 144 px, and not 112. At a rate of 0.01, so few steps forget nothing.
_GOOD = Trained(
    name="good start",
    what="the norms of SigLIP at 144 px for 6 epochs, from its zero-shot head",
    training=TrainingOptions(model=_SIGLIP, size=144, epochs=6, limit=112, lr=0.04),
    methods=_methods("norms"),
    seeds=4,
    field_images=300,
    with_labels=False,
)
_POOR = replace(_GOOD, name="poor start")

_CIFAR = StudyConfig(
    name="cifar10-siglip",
    data="cifar10",
    training=TrainingOptions(model=_SIGLIP, epochs=3, batch_size=128),
    methods=_methods("erm"),
)
_CORRUPTED = Corrupted("once", 3000).accuracy()


def _checks(at: str, methods: Sequence[str], score: Column) -> list[Check]:
    """The paper's three come first."""
    tuned, start, wise, bang, control = methods
    return [
        versus("WiSE-FT beats fine-tuning", at, wise, tuned, score, paper="≈ +8.3 on ImageNet"),
        versus("WiSE-FT beats the zero-shot model", at, wise, start, score, paper="≈ +3.6"),
        versus("BANG beats WiSE-FT", at, bang, wise, score),
        versus("The premise: fine-tuning forgets", at, tuned, start, score, LOWER),
        versus("Mixup and smoothing alone beat fine-tuning", at, control, tuned, score),
        versus("BANG beats them", at, bang, control, score),
        versus("BANG beats fine-tuning", at, bang, tuned, score),
    ]


def _on_shifts() -> list[Check]:
    tuned, *_, control = methods = _GOOD.methods
    checks = [
        *_checks(_GOOD.name, methods, FIELD),
        versus("They lower the confidence", _GOOD.name, control, tuned, CONFIDENCE, LOWER),
        *(replace(check, paper=None) for check in _checks(_POOR.name, methods, FIELD)[:3]),
    ]
    return [replace(check, text=f"{check.text} ({check.plus[0].study})") for check in checks]


ZERO_SHOT = Claim(
    name="bang-zero-shot",
    statement="Where a zero-shot model is good in the field and fine-tuning forgets that, WiSE-FT "
    "beats both its parents. BANG beats WiSE-FT, and not by its regularisation alone.",
    small=OnShifts(
        [_GOOD, _POOR], _SHIFTS, [FIELD, HOME, CONFIDENCE], _on_shifts(), "80 min on one Zen 5 core"
    ),
    gpu=Studies(
        [_CIFAR],
        [_CORRUPTED, CLEAN],
        lambda at: _checks(at, _CIFAR.methods, _CORRUPTED),
        on_a_gpu("an hour or two"),
    ),
)
