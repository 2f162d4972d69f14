"""Pure functions from predictions to figures.

Each takes tensors on any device, NumPy arrays or lists, and computes in float64.
"""

from shiftproof.metrics.anomaly import auroc, fpr95
from shiftproof.metrics.calibration import ece, nll
from shiftproof.metrics.classification import accuracy

__all__ = ["accuracy", "auroc", "ece", "fpr95", "nll"]
