"""Pure functions from predictions to figures.

Each takes tensors on any device, NumPy arrays or lists, and computes in float64.
"""

from shiftproof.metrics.anomaly import aupr, auroc, fpr95
from shiftproof.metrics.calibration import brier, ece, nll, smooth_ece
from shiftproof.metrics.classification import (
    accuracy,
    balanced_accuracy,
    per_class,
    top_k_accuracy,
    worst_group,
)
from shiftproof.metrics.corruption import mce
from shiftproof.metrics.scores import anomaly_score, uncertainty
from shiftproof.metrics.selective import aurc, conformal_threshold, risk_coverage

__all__ = [
    "accuracy",
    "anomaly_score",
    "aupr",
    "aurc",
    "auroc",
    "balanced_accuracy",
    "brier",
    "conformal_threshold",
    "ece",
    "fpr95",
    "mce",
    "nll",
    "per_class",
    "risk_coverage",
    "smooth_ece",
    "top_k_accuracy",
    "uncertainty",
    "worst_group",
]
