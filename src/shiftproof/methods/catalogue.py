"""Every method, by name. Joined methods apply in this order, however they were typed."""

from dataclasses import asdict
from typing import Any

from shiftproof.methods.anchor.method import Anchor
from shiftproof.methods.augmix import AugMix
from shiftproof.methods.balance import Balance
from shiftproof.methods.base import Method
from shiftproof.methods.cutmix import CutMix
from shiftproof.methods.dfr import DFR
from shiftproof.methods.eiil import EIIL
from shiftproof.methods.ema import EMA
from shiftproof.methods.ensemble import Ensemble
from shiftproof.methods.erm import ERM
from shiftproof.methods.forde.method import FoRDE
from shiftproof.methods.groupdro import GroupDRO
from shiftproof.methods.irm import IRM
from shiftproof.methods.jtt import JTT
from shiftproof.methods.merging.methods import Bang, Probe, Soup, Wise
from shiftproof.methods.mixup import Mixup
from shiftproof.methods.norms import Norms
from shiftproof.methods.repulsive import Repulsive
from shiftproof.methods.sam import SAM
from shiftproof.methods.smooth import Smooth
from shiftproof.methods.trivialaugment import TrivialAugment
from shiftproof.methods.useful.method import Useful

__all__: list[str] = []

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        ERM,
        Norms,
        Ensemble,
        FoRDE,
        Repulsive,
        Balance,
        Useful,
        JTT,
        EIIL,
        GroupDRO,
        IRM,
        SAM,
        Anchor,
        TrivialAugment,
        AugMix,
        Mixup,
        CutMix,
        Smooth,
        EMA,
        DFR,
        Probe,
        Wise,
        Bang,
        Soup,
    )
}
BASELINE = ERM.name


def default_methods(*, pretrained: bool, epochs: int) -> tuple[str, ...]:
    """From scratch: the baseline, and the two best of `best-recipe` on its held-out corruptions."""
    if pretrained:
        return BASELINE, Probe.name, Wise.name, Bang.name
    return BASELINE, f"{BASELINE}:epochs={2 * epochs}", f"{Useful.name}+{AugMix.name}"


def list_methods() -> list[dict[str, Any]]:
    """Each method's `name`, `summary` and default `settings`."""
    return [
        {"name": name, "summary": method.summary, "settings": asdict(method())}
        for name, method in METHODS.items()
    ]
