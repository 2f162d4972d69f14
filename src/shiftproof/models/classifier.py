"""The model that users get: images in, calibrated log-probabilities out."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.models.abstention import Assessment, Thresholds, anomaly_scores
from shiftproof.models.anchoring.network import AnchoredNetwork
from shiftproof.models.architectures import Architecture, Builder
from shiftproof.models.bank import FeatureBank
from shiftproof.models.heads import has_layers, logits_and_features
from shiftproof.models.preprocessing import Normalise, Preprocessing, in_grey


def pool(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """Members' logits (M, N, K) to the log of their mean probability (N, K), at a temperature."""
    mixture = logits.log_softmax(dim=-1).logsumexp(dim=0) - math.log(len(logits))
    return (mixture / temperature).log_softmax(dim=-1)


def _spread(members: Iterable[nn.Module], inputs: Tensor) -> Tensor:
    anchored = (member for member in members if isinstance(member, AnchoredNetwork))
    return torch.stack([member.uncertainty(inputs) for member in anchored]).mean(dim=0)


class Classifier(nn.Module):
    """Float images (N, C, H, W) in [0, 1] to calibrated log-probabilities (N, classes).

    Attributes:
        classes: The class names, in the order of the outputs.
        input_shape: (C, H, W). Grey and colour are converted into each other.
        thresholds: When it abstains.
        bank: What the anomaly scores on features compare with.
        seen: The fingerprints of the images that it was trained or tuned on.
        calibrated_on: The same for those that set its thresholds.
        gives_spread: `outputs` has the `spread` even if the model abstains by another score.
        id: A short name for the saved model that this is.
        origin: The arguments of `load`, if it came from there.
    """

    def __init__(
        self,
        members: nn.ModuleList,
        architecture: Architecture,
        preprocessing: Preprocessing,
        classes: tuple[str, ...],
        temperature: float = 1.0,
        trunk: nn.Module | None = None,
    ) -> None:
        """With a `trunk`, the members are heads that read its features."""
        super().__init__()
        self.trunk = trunk
        self.members = members
        self.normalise = Normalise(preprocessing)
        self.architecture = architecture
        self.preprocessing = preprocessing
        self.classes = classes
        self.temperature = temperature
        self.thresholds = Thresholds()
        self.bank: FeatureBank | None = None
        self.seen: frozenset[str] = frozenset()
        self.calibrated_on: frozenset[str] = frozenset()
        self.id: str | None = None
        self.origin: tuple[Path, Builder | None] | None = None
        self.gives_spread = False
        self.channels_last = True
        self.input_shape = preprocessing.geometry.shape

    def forward(self, images: Tensor) -> Tensor:
        return pool(self.member_logits(images), self.temperature)

    @property
    def device(self) -> torch.device:
        return self.normalise.mean.device

    def assess(self, images: Tensor) -> Assessment:
        """The log-probabilities of `forward`, and whether to abstain, in one pass."""
        return self.assessment_of(self.outputs(images))

    def assessment_of(self, outputs: dict[str, Tensor]) -> Assessment:
        log_probabilities = pool(outputs["logits"], self.temperature)
        anomaly = anomaly_scores(self.thresholds.anomaly_score, outputs, log_probabilities)
        return self.thresholds.assess(log_probabilities, anomaly)

    def outputs(self, images: Tensor, *, features: bool = False) -> dict[str, Tensor]:
        """The members' `logits` (M, N, K), the bank's distances (N,), and if asked, `features`.

        The features (N, D) are what each member's last layer reads, at unit length together.
        A model that abstains by the `spread` over its references gives that too.
        """
        if not (self.bank or self._needs_spread or (features and has_layers(self.members[0]))):
            return {"logits": self.member_logits(images)}
        return self.outputs_of(self.members, self.network_inputs(images), features=features)

    def outputs_of(
        self, members: Iterable[nn.Module], inputs: Tensor, *, features: bool = False
    ) -> dict[str, Tensor]:
        """The same, from the members or their last layers, and the `inputs` that those read."""
        members = list(members)
        logits, hidden = zip(*(logits_and_features(m, inputs) for m in members), strict=True)
        pooled = (F.normalize(own[:, : self.architecture.pooled_features]) for own in hidden)
        joined = torch.cat(list(pooled), dim=1) / len(hidden) ** 0.5
        outputs = {"logits": torch.stack(logits)} | ({"features": joined} if features else {})
        if self.bank:
            outputs |= {"knn": self.bank.knn(joined), "mahalanobis": self.bank.mahalanobis(joined)}
        return outputs | ({"spread": _spread(members, inputs)} if self._needs_spread else {})

    @property
    def has_spread(self) -> bool:
        """Whether every member is anchored, on more than one reference."""
        return all(isinstance(m, AnchoredNetwork) and len(m.references) > 1 for m in self.members)

    @property
    def _needs_spread(self) -> bool:
        return self.gives_spread or self.thresholds.anomaly_score == "spread"

    def reference_spread(self, images: Tensor) -> Tensor:
        """(N,): how much the anchored members' predictions depend on their reference."""
        return _spread(self.members, self.network_inputs(images))

    def prepare(self, *images: Tensor) -> Tensor:
        """uint8 images (C, H, W) of any size to one input batch, resized as in training."""
        from torchvision.transforms.v2.functional import to_pil_image  # It takes seconds.

        geometry = self.preprocessing.geometry
        fitted = np.stack([geometry.fit(to_pil_image(image)) for image in images])
        return torch.from_numpy(fitted).to(self.device) / 255

    def member_logits(self, images: Tensor) -> Tensor:
        """(M, N, classes), before pooling and temperature."""
        inputs = self.network_inputs(images)
        return torch.stack([member(inputs) for member in self.members])

    def network_inputs(self, images: Tensor) -> Tensor:
        channels, height, width = self.input_shape
        if images.ndim != 4 or images.shape[1] not in (1, 3) or images.shape[2:] != (height, width):
            raise InputError(
                f"This model takes images of shape (N, {channels}, {height}, {width}), got "
                f"{tuple(images.shape)}. `model.prepare(image)` resizes an image for it."
            )
        if images.shape[1] > channels:
            images = in_grey(images)
        inputs = self.normalise(images).to(memory_format=self.memory_format(images.device))
        return inputs if self.trunk is None else self.trunk(inputs).flatten(1)

    def memory_format(self, device: torch.device) -> torch.memory_format:
        # MPS gains nothing from channels-last.
        gains = self.channels_last and device.type != "mps"
        return self.architecture.memory_format if gains else torch.contiguous_format

    def place(self, device: torch.device) -> "Classifier":
        """Move to `device`, in the memory layout that is fastest there."""
        self.laid_out(self, device)
        return self

    def laid_out(self, network: nn.Module, device: torch.device) -> nn.Module:
        """Move any `network` that reads this model's inputs in the same way."""
        for module in network.to(device).modules():
            if isinstance(module, nn.Conv2d):
                module.weight.data = module.weight.to(memory_format=self.memory_format(device))
        return network
