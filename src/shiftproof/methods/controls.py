"""The plain way to spend what a dear method spends."""

import math

from shiftproof.methods.ensemble import Ensemble
from shiftproof.methods.erm import ERM
from shiftproof.methods.spec import Spec, parse_spec

__all__: list[str] = []

_DEAR = 1.25


def control_for(spec: Spec, default_epochs: int) -> Spec | None:
    """An ensemble of as many members, or more epochs; None for a method that is cheap or plain.

    It follows from the work that the method declares. Measured time would vary from run to run.
    """
    per_step = math.prod(method.work_per_step() for method in spec.methods)
    epochs = (spec.epochs or default_epochs) * per_step
    if spec.networks * epochs < _DEAR * default_epochs or spec.methods == (ERM(),):
        return None
    if spec.networks > 1 and spec.methods != (Ensemble(members=spec.networks),):
        longer = f":epochs={spec.epochs}" if spec.epochs else ""
        return parse_spec(f"{Ensemble.name}:members={spec.networks}{longer}")
    return parse_spec(f"{ERM.name}:epochs={round(spec.networks * epochs)}")
