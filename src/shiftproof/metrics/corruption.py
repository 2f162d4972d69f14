"""The mean corruption error (Hendrycks and Dietterich 2019)."""

from collections.abc import Mapping
from statistics import fmean

from shiftproof.core.errors import InputError
from shiftproof.metrics.inputs import Values, as_scores

# On ImageNet-C, as the mean over five severities. These fit no other data.
ALEXNET = {
    "gaussian_noise": 0.886428,
    "shot_noise": 0.894468,
    "impulse_noise": 0.922640,
    "defocus_blur": 0.819880,
    "glass_blur": 0.826268,
    "motion_blur": 0.785948,
    "zoom_blur": 0.798360,
    "snow": 0.866816,
    "frost": 0.826572,
    "fog": 0.819324,
    "brightness": 0.564592,
    "contrast": 0.853204,
    "elastic_transform": 0.646056,
    "pixelate": 0.717840,
    "jpeg_compression": 0.606500,
}


def mce(errors: Mapping[str, Values], baseline: Mapping[str, Values] | None = None) -> float:
    """The mean over the baseline's corruptions of (mean error) / (the baseline's), as a fraction.

    Args:
        errors: For each corruption, the error at each severity.
        baseline: The same for another model. By default AlexNet on ImageNet-C's 15 main ones.
    """
    if baseline is None:
        baseline = {name: [error] for name, error in ALEXNET.items()}
    if missing := [name for name in baseline if name not in errors] or not baseline:
        raise InputError(f"errors: needs each of the baseline's corruptions, and lacks {missing}.")
    pairs = [(_mean_error(errors[n], n), _mean_error(baseline[n], n)) for n in baseline]
    if not all(base for _, base in pairs):
        raise InputError("baseline: has an error of 0, which cannot be divided by.")
    return fmean(own / base for own, base in pairs)


def _mean_error(values: Values, name: str) -> float:
    rates = as_scores(values, name)
    if rates.min() < 0 or rates.max() > 1:
        raise InputError(f"{name}: errors must be fractions from 0 to 1, not percentages.")
    return rates.mean().item()
