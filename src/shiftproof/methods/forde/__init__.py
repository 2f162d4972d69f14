"""FoRDE: first-order repulsive deep ensembles (Trinh et al. 2024)."""

from shiftproof.methods.forde.loss import FoRDELoss
from shiftproof.methods.forde.similarity import repulsion

__all__ = ["FoRDELoss", "repulsion"]
