"""The interval of a rate."""

import scipy

TAIL = 0.025


def exact_interval(hits: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval. SciPy's own takes only whole numbers."""
    low = scipy.special.betaincinv(hits, count - hits + 1, TAIL) if hits > 0 else 0.0
    high = scipy.special.betaincinv(hits + 1, count - hits, 1 - TAIL) if hits < count else 1.0
    return float(low), float(high)
