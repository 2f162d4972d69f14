"""Plain training: empirical risk minimisation."""

from dataclasses import dataclass

from shiftproof.methods.base import Method

__all__: list[str] = []


@dataclass(frozen=True, kw_only=True)
class ERM(Method):
    name = "erm"
    summary = "Plain training, with no remedy."
