"""A method's parts and new networks, ready to fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
from torch import Tensor, nn

from shiftproof.core.errors import InputError
from shiftproof.core.seams import Observer, Stage
from shiftproof.core.seeds import derive_seed, generator
from shiftproof.data.batches import Examples
from shiftproof.data.pixels import Images
from shiftproof.evaluation.logits import Compute, compute_outputs
from shiftproof.fitting.context import FitContext
from shiftproof.fitting.features import RunFeatures
from shiftproof.fitting.head_init import FirstHeads
from shiftproof.fitting.memo import SharedWork
from shiftproof.fitting.plain_training import PlainTraining
from shiftproof.methods.base import RunContext
from shiftproof.methods.findings import Findings
from shiftproof.methods.joining import JoinedParts
from shiftproof.methods.spec import Spec
from shiftproof.models.blocks import Cut
from shiftproof.models.classifier import Classifier
from shiftproof.models.heads import has_linear_head
from shiftproof.training.checkpoints import NOWHERE, Checkpoint
from shiftproof.training.hardware import Hardware
from shiftproof.training.loop import Effort, fit
from shiftproof.training.recipe import Recipe
from shiftproof.training.trainer import Seams


@dataclass(frozen=True, eq=False)
class Learner:
    """One method with one seed.

    Attributes:
        learning: The model's members or, with `blocks`, their tails.
        compute: Gives the model's outputs, from cached features if its backbone stays as it is.
        batch_inputs: What the batches are drawn from, where the run's examples hold features.
    """

    spec: Spec
    model: Classifier
    learning: nn.ModuleList
    recipe: Recipe
    run: RunContext
    parts: JoinedParts
    seams: Seams
    hardware: Hardware
    shared_work: SharedWork
    checkpoints: Checkpoint
    compute: Compute = compute_outputs
    batch_inputs: Images | None = None

    @classmethod
    def of(
        cls,
        context: FitContext,
        spec: Spec,
        seed: int,
        *,
        dry_run: bool = False,
        shared_work: SharedWork | None = None,
        checkpoints: Checkpoint = NOWHERE,
    ) -> "Learner":
        """Build the networks. A pretrained one also gets its first head here.

        Args:
            dry_run: The networks are thrown away, so a pretrained one needs no fitted head.
            shared_work: That of an earlier learner in the same run.
            checkpoints: Where its fits keep theirs.
        """
        spec, recipe = spec.with_blocks(context.blocks), context.recipe_of(spec)
        model, hardware = context.empty_classifier(frozen=spec.frozen), context.hardware
        # Nothing that a dry run makes of stand-ins for features may reach a real run.
        shared_work = shared_work or SharedWork(
            {} if dry_run and spec.trains_on_features else context.shared
        )
        cut = context.cut(spec.blocks) if spec.blocks else None
        backbone = context.frozen_backbone(under_heads=spec.frozen, blocks=spec.blocks)
        features, findings = RunFeatures(backbone, shared_work) if backbone else None, Findings()
        examples, validation = context.examples, context.validation_examples
        if on_features := features is not None and spec.trains_on_features:
            examples, validation = _as_features(
                context, cut, None if dry_run else features, findings
            )
        read = context.front(spec.blocks) if spec.blocks else model.network_inputs
        plain = PlainTraining(
            context, model, cut, read, examples, on_features, recipe, seed, shared_work, checkpoints
        )
        run = RunContext(
            seed=seed,
            examples=examples,
            validation=validation,
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            lr=recipe.lr,
            fit_plain=plain.fit,
            to_inputs=plain.to_inputs,
            device=hardware.device,
            pretrained=context.factory.pretrained,
            frozen=spec.frozen,
            blocks=spec.blocks,
            once=shared_work,
            findings=findings,
        )
        parts = JoinedParts.of(spec, run)
        for member, network in enumerate(_starting_networks(plain, spec, run, features, dry_run)):
            model.members.append(parts.wrap(network, member))
        model.place(hardware.device)
        learning = nn.ModuleList(map(plain.learning_part, model.members)) if cut else model.members
        parts.check(learning[0])
        if any(transform.stage < Stage.NORMALISE for transform in parts.seams.transforms):
            plain = replace(plain, examples=context.examples, on_features=False)
        elif on_features:
            recipe = replace(recipe, shift=0, flip=False)
        seams = replace(parts.seams, transforms=[*plain.transforms, *parts.seams.transforms])
        return cls(
            *(spec, model, learning, recipe, run, parts, seams, hardware, shared_work, checkpoints),
            compute=features.outputs if features and spec.keeps_features else compute_outputs,
            batch_inputs=plain.examples.images if on_features else None,
        )

    def fit(
        self, examples: Examples, recipe: Recipe, observers: Sequence[Observer], variant: int = 0
    ) -> Effort:
        """Each `variant` has its own order of data and its own augmentation."""
        seams = replace(self.seams, observers=[*self.seams.observers, *observers])
        seed = derive_seed(self.run.seed, "variant", variant) if variant else self.run.seed
        if self.batch_inputs is not None:
            examples = replace(examples, images=self.batch_inputs)
        effort = fit(
            self.learning,
            examples,
            recipe,
            seams,
            seed=seed,
            hardware=self.hardware,
            checkpoint=self.checkpoints / "fit",
        )
        self.shared_work.saved_seconds += effort.earlier_seconds
        return effort

    def plan(self) -> Examples:
        """The leader's, since rounding on another device could choose other examples."""
        examples = self.parts.plan(self.run.examples)
        choices = {name: value for name, value in vars(examples).items() if name != "images"}
        return replace(examples, **self.hardware.team.from_leader(lambda: choices))


def _as_features(
    context: FitContext, cut: Cut | None, features: RunFeatures | None, findings: Findings
) -> tuple[Examples, Examples]:
    """The training and validation examples. Without `features`, noise stands in for them."""
    splits = context.splits
    if features is None:
        width = math.prod(cut.shape) if cut else context.factory.backbone[1]
        draws = generator(0, "stand-ins")
        train, validation = (  # Overlapping rows, which take no memory.
            torch.randn(len(part) + width - 1, generator=draws).unfold(0, width, 1)
            for part in (splits.train, splits.validation)
        )
    else:
        train = _training_features(features, context, findings)
        validation = features.of(splits.validation.images).whole
    return (
        replace(context.examples, images=train.to(context.hardware.storage_for(train.nbytes))),
        replace(context.validation_examples, images=validation),
    )


def _training_features(features: RunFeatures, context: FitContext, findings: Findings) -> Tensor:
    found = features.of(context.splits.train.images)
    findings.extra_fits["features-0"] = Effort(0, found.seconds)
    return found.whole


def _starting_networks(
    plain: PlainTraining, spec: Spec, run: RunContext, features: RunFeatures | None, dry_run: bool
) -> list[nn.Module]:
    factory = plain.context.factory
    count = spec.networks if spec.networks > 1 else factory.start.members
    first, example = plain.network(0), run.example()
    can_solve = factory.pretrained and not spec.frozen
    can_solve = can_solve and has_linear_head(plain.learning_part(first), example)
    if spec.merging and not can_solve:
        raise InputError(
            f"{spec.merging.name} needs a network whose output is that of one linear layer "
            "with a bias. Choose another --model, or other --methods."
        )
    if dry_run or not can_solve:
        return [first, *map(plain.network, range(1, count))]
    refit = spec.merging is not None and spec.merging.refits_head
    cached = None
    if features and not spec.blocks:
        cached = cache(partial(_training_features, features, plain.context, run.findings))
    heads = FirstHeads(plain, run, cached)
    return [heads.member(index, refit=refit, varied=spec.networks > 1) for index in range(count)]
