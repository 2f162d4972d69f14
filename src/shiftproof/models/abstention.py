"""When a model declines to answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shiftproof.metrics.scores import FROM_LOGITS, entropy

FROM_FEATURES = ("knn", "mahalanobis")
SCORES = (*FROM_FEATURES, *FROM_LOGITS, "epistemic", "spread")


class Assessment(NamedTuple):
    """What a model says of N images. These are an exported model's outputs too, in this order.

    Attributes:
        log_probabilities: (N, K), calibrated.
        abstain: (N,) bool: unverified, unsure, anomalous, or with an output that is not finite.
        confidence: (N,) the top probability.
        anomaly: (N,) higher for images that are less like the training images.
        unsure, anomalous: (N,) bool: which threshold an image fails.
        candidates: (N, K) bool: the conformal set of classes.
    """

    log_probabilities: Tensor
    abstain: Tensor
    confidence: Tensor
    anomaly: Tensor
    unsure: Tensor
    anomalous: Tensor
    candidates: Tensor


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The defaults never abstain, except on outputs that are not finite.

    Attributes:
        confidence: The least top probability that is answered.
        anomaly: The highest `anomaly_score` that is answered.
        candidate: The least probability of a class in the conformal set.
        class_candidates: If given, that of each class. `candidate` is then the lowest of them.
        promises: What holds on images like the `images` calibration images: any of `max_error`,
            `coverage` and `set_coverage`.
        by_class: The `promises` that hold among the images of each true class.
        familiar: Up to 100 evenly spaced anomaly scores of those images.
        unverified: Nothing shows that the model works in its field, so it answers no image.
    """

    confidence: float = 0.0
    anomaly: float | None = None
    anomaly_score: str = "entropy"
    candidate: float = 0.0
    promises: Mapping[str, float] = field(default_factory=dict)
    images: int = 0
    familiar: tuple[float, ...] = ()
    class_candidates: tuple[float, ...] = ()
    by_class: tuple[str, ...] = ()
    unverified: bool = False

    def __post_init__(self) -> None:
        numbers = [self.confidence, self.anomaly or 0, self.candidate]
        numbers += self.class_candidates
        if self.anomaly_score not in SCORES or not torch.tensor(numbers).isfinite().all():
            raise ValueError("its thresholds are impossible")

    @classmethod
    def read(cls, content: Mapping[str, Any]) -> "Thresholds":
        """Raises a built-in error for a value of the wrong kind."""
        values = {key: x for key, x in content.items() if key != "right_above"}  # Stored up to 0.2.
        for name in ("confidence", "anomaly", "candidate"):
            if name in values and (values[name] is not None or getattr(cls, name) is not None):
                values[name] = float(values[name])
        for name, kind in (("familiar", float), ("class_candidates", float), ("by_class", str)):
            values[name] = tuple(map(kind, content.get(name, ())))
        values["promises"] = {key: float(x) for key, x in content.get("promises", {}).items()}
        values["images"] = int(content.get("images", 0))
        return cls(**values)

    def assess(self, log_probabilities: Tensor, anomaly: Tensor) -> Assessment:
        probabilities = log_probabilities.exp()
        confidence = probabilities.amax(dim=1)
        is_finite = (probabilities.sum(dim=1) + anomaly).isfinite()
        unsure = confidence < self.confidence
        anomalous = anomaly > (torch.inf if self.anomaly is None else self.anomaly)
        own = self.class_candidates
        least = probabilities.new_tensor(own) if own else self.candidate
        abstain, candidates = unsure | anomalous | ~is_finite, ~(probabilities < least)
        if self.unverified:
            abstain = torch.ones_like(abstain)
        return Assessment(
            log_probabilities, abstain, confidence, anomaly, unsure, anomalous, candidates
        )


def anomaly_scores(kind: str, outputs: Mapping[str, Tensor], log_probabilities: Tensor) -> Tensor:
    """(N,), from the members' `logits` (M, N, K) or the scores that are among `outputs`."""
    logits = outputs["logits"]
    if kind in ("top-probability", "entropy"):
        return FROM_LOGITS[kind](log_probabilities)
    if kind in FROM_LOGITS:
        return FROM_LOGITS[kind](logits).mean(dim=0)
    if kind == "epistemic":
        return entropy(logits.log_softmax(dim=2).logsumexp(dim=0)) - entropy(logits).mean(dim=0)
    return outputs[kind]
