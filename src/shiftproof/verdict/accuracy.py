"""One method's accuracy on one set, with an interval for the luck of images and of seeds."""

import math

import numpy as np
import torch
from scipy import special

from shiftproof.evaluation.evidence import Evidence
from shiftproof.verdict.intervals import TAIL


def accuracy_interval(correct: np.ndarray, units: np.ndarray) -> tuple[float, float, float]:
    """The mean of the runs, and the ends of its 95% interval.

    Each side is that of the exact interval for the images, counted in units, in quadrature with
    Student's for the mean of the runs.

    Args:
        correct: (runs, images), 1 for a right answer.
        units: (images,) equal for images that were not sampled independently.
    """
    evidence = Evidence(torch.arange(len(units)), torch.from_numpy(units))
    rate, by_run, runs = (
        evidence.rate(torch.from_numpy(correct.mean(0))),
        correct.mean(1),
        len(correct),
    )
    assert rate is not None
    seeds = 0.0
    if runs > 1:
        seeds = special.stdtrit(runs - 1, 1 - TAIL) * by_run.std(ddof=1) / math.sqrt(runs)
    mean = float(by_run.mean())
    below, above = (math.hypot(end - mean, seeds) for end in (rate.low, rate.high))
    return mean, max(mean - below, 0.0), min(mean + above, 1.0)
