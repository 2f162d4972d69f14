"""Every method, by name. Joined methods apply in this order, however they were typed."""

from dataclasses import asdict
from typing import Any

from shiftproof.methods.anchor.method import Anchor
from shiftproof.methods.augmix import AugMix
from shiftproof.methods.base import Method
from shiftproof.methods.cutmix import CutMix
from shiftproof.methods.ema import EMA
from shiftproof.methods.ensemble import Ensemble
from shiftproof.methods.erm import ERM
from shiftproof.methods.forde.method import FoRDE
from shiftproof.methods.mixup import Mixup
from shiftproof.methods.repulsive import Repulsive
from shiftproof.methods.smooth import Smooth
from shiftproof.methods.trivialaugment import TrivialAugment

__all__: list[str] = []

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        ERM,
        Ensemble,
        FoRDE,
        Repulsive,
        Anchor,
        TrivialAugment,
        AugMix,
        Mixup,
        CutMix,
        Smooth,
        EMA,
    )
}
BASELINE = ERM.name
DEFAULT_METHODS = (ERM.name, Anchor.name, AugMix.name)


def list_methods() -> list[dict[str, Any]]:
    """Each method's `name`, `summary` and default `settings`."""
    return [
        {"name": name, "summary": method.summary, "settings": asdict(method())}
        for name, method in METHODS.items()
    ]
