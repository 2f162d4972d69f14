"""The features of some familiar images, and how far a new image lies from them."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOST_DIRECTIONS = 256
_SHRINKAGE = 0.1


class FeatureBank(nn.Module):
    """All features (…, D) have unit length.

    Attributes:
        features: (B, D).
        directions, factors: (R, D) and (R,). A vector's part along each direction, times the
            factor, is what whitening takes away from it.
        means: (classes, D), whitened.
        centre, scale: (D,) and (). Whitening takes away the first and multiplies by the second.
    """

    features: Tensor
    directions: Tensor
    factors: Tensor
    means: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in ("features", "directions", "factors", "means", "centre", "scale"):
            self.register_buffer(name, tensors[name].to(torch.float32, copy=True))

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, most: int | None = None) -> "FeatureBank":
        """All classes share one covariance, which is shrunk a tenth of the way to a sphere.

        It comes from at most `most` of the features.
        """
        some = slice(None, None, most and -(-len(features) // most))
        points, index = features[some].double(), labels[some].unique(return_inverse=True)[1]
        means = F.one_hot(index).double().T @ points / index.bincount()[:, None]
        _, spreads, directions = torch.linalg.svd(points - means[index], full_matrices=False)
        variances = spreads**2 / len(points)
        floor = (_SHRINKAGE * variances.sum() / points.shape[1]).clamp_min(1e-10)
        kept = (1 - _SHRINKAGE) * variances[:_MOST_DIRECTIONS]
        tensors = {"features": features, "directions": directions[:_MOST_DIRECTIONS]}
        tensors |= {"centre": points.mean(dim=0), "scale": floor.rsqrt()}
        bank = cls(tensors | {"factors": 1 - (floor / (kept + floor)).sqrt(), "means": means})
        bank.means = bank._whitened(bank.means)
        return bank

    def knn(self, features: Tensor) -> Tensor:
        """(N,): 1 − the cosine to the nearest familiar image (Sun et al. 2022)."""
        return 1 - (features @ self.features.T).amax(dim=1)

    def mahalanobis(self, features: Tensor) -> Tensor:
        """(N,): the squared distance to the nearest class (Lee et al. 2018)."""
        points = self._whitened(features)
        to_means = self.means.square().sum(dim=1) - 2 * points @ self.means.T
        return points.square().sum(dim=1) + to_means.amin(dim=1)

    def nearest_class(self, features: Tensor) -> Tensor:
        """(N,): the row of `means`."""
        return torch.cdist(self._whitened(features), self.means).argmin(dim=1)

    def _whitened(self, features: Tensor) -> Tensor:
        points = (features - self.centre) * self.scale
        return points - (points @ self.directions.T * self.factors) @ self.directions
