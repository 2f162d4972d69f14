"""How a study makes its networks."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError, warn
from shiftproof.core.seeds import derive_seed, global_seed
from shiftproof.data.geometry import Geometry
from shiftproof.models.architectures import Architecture, Builder
from shiftproof.models.heads import as_backbone, build_head, last_layer
from shiftproof.models.hugging_face import zero_shot
from shiftproof.models.preprocessing import Preprocessing
from shiftproof.models.start import Start


@dataclass(frozen=True, eq=False)
class ModelFactory:
    start: Start
    geometry: Geometry
    classes: tuple[str, ...]
    prompts: tuple[str, ...] | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)

    @property
    def architecture(self) -> Architecture:
        return self.start.architecture

    @property
    def pretrained(self) -> bool:
        return self.start.pretrained

    @property
    def builder(self) -> Builder | None:
        return self.start.builder

    @property
    def keeps_its_head(self) -> bool:
        """Whether the start is a saved model with these very classes."""
        return self.start.stored is not None and self.start.stored.classes == self.classes

    def network(self, seed: int, member: int) -> nn.Module:
        """The same starting weights for one seed and member, whatever the method."""
        if not self.pretrained or (self.builder and not self.start.stored):
            return self._build(seed, member)
        network = copy.deepcopy(self.as_loaded[member % self.start.members])
        with global_seed(derive_seed(seed, "starting weights", member)):
            last_layer(network, self.geometry.blank(1))[0].reset_parameters()
        return network

    @cached_property
    def published(self) -> Preprocessing | None:
        return self.start.preprocessing()

    @cached_property
    def as_loaded(self) -> list[nn.Module]:
        """The pretrained members, read once. Copy them before any change."""
        return [self._build(0, member) for member in range(self.start.members)]

    @cached_property
    def text_head(self) -> Tensor | None:
        """The zero-shot head of CLIP or SigLIP, where the classes have names."""
        is_asked_for = bool(self.prompts or self.descriptions)
        if not (self.start.reads_text and (is_asked_for or zero_shot.are_words(self.classes))):
            if is_asked_for:
                raise zero_shot.no_text_tower(self.start.name)
            return None
        sentences = zero_shot.sentences_about(self.classes, self.prompts, self.descriptions)
        return zero_shot.text_head(self.architecture.hub_name, sentences)

    @cached_property
    def backbone(self) -> tuple[nn.Module, int]:
        """The frozen network that all heads share, and the number of its features."""
        if not self.pretrained:
            raise InputError(
                "frozen=true trains heads on a frozen network, whose weights would be random "
                "here. Add --pretrained."
            )
        if self.start.stored and self.start.stored.anchored:
            raise InputError(
                f"frozen=true cannot start from {self.start.name}, which is anchored. Try probe."
            )
        return as_backbone(self.network(0, 0), self.geometry)

    def head(self, seed: int, member: int) -> nn.Module:
        features = self.backbone[1]
        with global_seed(derive_seed(seed, "starting weights", member)):
            return build_head(features, len(self.classes))

    def checked_network(self) -> nn.Module:
        """A network that has shown that it takes these images and gives a logit for each class."""
        example = self.geometry.blank(2)
        try:
            network = self.network(0, 0).eval()
            with torch.no_grad():
                outputs = network(example)
        except InputError:
            raise
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"{self.architecture.name} does not take images of shape "
                f"{tuple(example.shape[1:])} ({error}). Choose another --size or --model."
            ) from error
        found = tuple(outputs.shape) if torch.is_tensor(outputs) else type(outputs).__name__
        if found != (2, len(self.classes)):
            raise InputError(
                f"{self.architecture.name} must return one logit for each of the "
                f"{len(self.classes)} classes, but for 2 images it returns {found}. "
                "Let the function that builds it take the number of classes."
            )
        if self.builder and not self.pretrained and _same_weights(network, self.network(1, 0)):
            warn(
                f"{self.architecture.name} returns the same weights each time, so all seeds and "
                "ensemble members start alike. Build a new network in it, or pass "
                "pretrained=True if those weights are trained."
            )
        if self.text_head is None and self.architecture.has_text_tower and not self.start.stored:
            warn(
                "The head is not made from text here. That takes classes named in words, or "
                "--describe CLASS=TEXT."
            )
        return network

    def fingerprint(self) -> str:
        """Tells networks of one name apart, such as two lambdas."""
        network = self.network(0, 0)
        layout: list[object] = [(name, tuple(t.shape)) for name, t in network.state_dict().items()]
        if self.builder:
            layout += [type(module).__name__ for module in network.modules()]
        described = [sorted(self.descriptions.items())] if self.descriptions else []
        digest = hashlib.sha256(repr([layout, self.prompts, *described]).encode())
        # A file, or a name on a hub, may come to hold other weights. A head may be random.
        for member in (
            self.as_loaded if self.start.stored or (not self.builder and self.pretrained) else ()
        ):
            head = last_layer(member, self.geometry.blank(1))[0].weight
            for weight in (w for w in member.parameters() if w.ndim > 1 and w is not head):
                digest.update(weight.detach().float().contiguous().numpy().data)
        return digest.hexdigest()

    def _build(self, seed: int, member: int) -> nn.Module:
        with global_seed(derive_seed(seed, "starting weights", member)):
            return self.start.network(self.geometry, len(self.classes), member)


def _same_weights(first: nn.Module, second: nn.Module) -> bool:
    return all(map(torch.equal, first.parameters(), second.parameters()))
