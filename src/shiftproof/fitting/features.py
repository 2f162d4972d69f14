"""One run's use of the feature cache."""

import time
from dataclasses import dataclass

from shiftproof.data.pixels import Pixels
from shiftproof.evaluation.frozen import FrozenBackbone
from shiftproof.evaluation.logits import Outputs
from shiftproof.features.cache import Features
from shiftproof.fitting.memo import SharedWork
from shiftproof.models.classifier import Classifier


@dataclass(frozen=True, eq=False)
class RunFeatures:
    """The run pays once for each image what its features took, whoever computed them."""

    backbone: FrozenBackbone
    shared_work: SharedWork

    def of(self, images: Pixels) -> Features:
        started, work = time.perf_counter(), self.shared_work
        found, digests = self.backbone.extractor.features(images), images.digests()
        unpaid = sum(digest not in work.images_paid_for for digest in digests)
        work.images_paid_for.update(digests)
        # The time just spent is on the run's clock already.
        work.saved_seconds += found.seconds * unpaid / len(images) - (time.perf_counter() - started)
        return found

    def outputs(self, model: Classifier, images: Pixels, *, features: bool = False) -> Outputs:
        """As `compute_outputs`."""
        return self.backbone.outputs_from(model, self.of(images).whole, features=features)
