"""The members of one job: which there are, and the problem that they pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from shiftproof.core.errors import warn
from shiftproof.core.seeds import generator
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_set import ImageSet
from shiftproof.data.splits import stratified_part
from shiftproof.evaluation.class_counts import ClassCounts
from shiftproof.features.backbones import SMALL, Frozen
from shiftproof.field.head.specialists import Specialist
from shiftproof.field.images.inputs import Inputs
from shiftproof.field.images.sample import FieldImages
from shiftproof.field.labelling.answers import FEWEST_RANDOM, Answers
from shiftproof.field.members import knowing, planning, recipe
from shiftproof.field.members.extraction import extract
from shiftproof.field.members.knowing import Knowing
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import Plan, Workload
from shiftproof.field.members.tuning import Tuner
from shiftproof.field.solving import grounds, shipping
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.solution import Solution
from shiftproof.models.hugging_face import zero_shot
from shiftproof.models.readouts import LOGITS
from shiftproof.training.hardware import Hardware

_MOST_CLASSES = 30  # With more, a short training sees too few images of each.
_MOST_TRAINING_IMAGES = 3000
_POOR_IN_THE_FIELD, _POOR_AT_HOME = 0.1, 0.2  # errors
_HELD_OUT = 0.2
_PASSES_IN_A_STEP = 8  # as measured, in the time of a frozen network's


@dataclass(frozen=True, eq=False)
class Posed:
    """A problem, all its `members`, and the `megabytes` that each would add to a model."""

    problem: Problem
    members: Sequence[Frozen]
    megabytes: Sequence[float]
    knowing: Knowing

    @property
    def used(self) -> list[Frozen]:
        return [self.members[index] for index in self.problem.members]


@dataclass(frozen=True, eq=False)
class Team:
    """`frozen` are the members that do not train. The trained one lives in `folder`."""

    inputs: Inputs
    loader: Loader
    plan: Plan
    frozen: Sequence[Frozen]
    train: ImageSet
    folder: Path

    @classmethod
    def of(cls, inputs: Inputs, folder: Path) -> "Team":
        """Choose and load the members, and read the training images."""
        options, progress = inputs.options, inputs.progress
        loader = Loader(
            inputs.shape,
            Hardware.choose(options.device, options.float_precision),
            progress,
            options,
        )
        sizes = len(inputs.source or ()), len(inputs.listing or ()), len(inputs.training_classes)
        devices = inputs.pool.devices if inputs.pool else 1
        plan = loader.plan(Workload(*sizes, options.minutes, devices), inputs.some_pixels)
        pooled, names = loader.load(plan.backbones), planning.titles(plan.backbones)
        progress.note("\n".join([f"Backbones: {names}, on {loader.hardware.device}", *plan.notes]))
        if (options.prompt or options.describe) and not any(x.reads_text for x in pooled):
            warn(str(zero_shot.no_text_tower(names)))
        canvas = pooled[0].backbone.canvas
        train, special = inputs.read_training(canvas, plan.training_images), [loader.layout(canvas)]
        if inputs.normal is not None and (patches := loader.patches(pooled)):
            special.append(knowing.fitted_to_normal(patches, train, inputs.normal))
        return cls(inputs, loader, plan, [*pooled, *filter(None, special)], train, folder)

    @property
    def canvas(self) -> Geometry:
        return self.frozen[0].backbone.canvas

    def pose(self, known: Knowing, field: FieldImages | None) -> Posed:
        """With the trained member as far as it has come."""
        inputs, answers = self.inputs, field.answers if field else Answers.none()
        images = field.images.images if field else self.train.images.subset(slice(0))
        knowledge, members = known.knowledge, list(self.frozen)
        features = [torch.empty(0, each.width) for each in members]
        if field:
            features = [
                x[:]
                for x in extract(members, {"field": images}, inputs.progress, inputs.pool)["field"]
            ]
        if self.tuner and self.tuner.has_started:
            taught = answers.only(torch.tensor(self.trains_on_labels), 0)
            member, logits, knows_the_field = self.tuner.member(images, taught, known.classes)
            at_home = member.extractor.features(known.sample.images)[:]
            special = Specialist.of_logits(at_home, knowledge.labels, len(known.classes))
            special = replace(special, knows_the_field=knows_the_field)
            if not field:
                special = replace(special, at_home=special.head(at_home))
                knowledge = replace(knowledge, held_out=self._held_out[known.rows])
            knowledge = knowing.with_specialist(knowledge, special, LOGITS)
            members, features = [*members, member], [*features, logits]
        sample = field.sample if field else answers.order
        references, classes = len(known.rows) + len(sample), len(known.classes)
        megabytes = [shipping.added_megabytes(each, references, classes) for each in members]
        described, limit = len(self.train) + len(images), inputs.options.max_megabytes
        used = shipping.within(megabytes, len(self.plan.backbones), described, limit)
        problem = Problem(knowledge, features, sample, answers.units, used, inputs.options.same_mix)
        return Posed(problem, members, megabytes, known)

    @property
    def trains_on_labels(self) -> bool:
        """The labels that prove a guarantee must have had no part in the model."""
        return self.inputs.options.max_error is None

    def falls_short(self, problem: Problem, solution: Solution, answers: Answers) -> bool:
        """Whether the members so far leave work for a trained one."""
        if self._is_asked:
            return True
        known = problem.knowledge
        if len(rows := answers.random.rows) >= FEWEST_RANDOM and self.trains_on_labels:
            return _error(solution.plain[rows], answers.blind[rows]) >= _POOR_IN_THE_FIELD
        is_poor = _error(solution.at_home, known.labels) >= _POOR_AT_HOME
        return is_poor or grounds.ground_of(problem, replace(answers, followed=0)) is None

    @cached_property
    def tuner(self) -> Tuner | None:
        """None where nothing may train. Of a user's own backbones, the quickest does."""
        options, loader, classes = self.inputs.options, self.loader, len(self.train.classes)
        is_possible = (
            len(self.train) and classes > 1 and (classes <= _MOST_CLASSES or self._is_asked)
        )
        if not (options.fine_tune and is_possible):
            return None
        pooled = self.frozen[: len(self.plan.backbones)]
        model = min(pooled, key=loader.cost) if options.models else self.frozen[len(pooled)]
        (start, own), cost = loader.start(model.name), loader.cost(model)
        if loader.are_small and not options.models:
            cost *= (SMALL / own.geometry.height) ** 2
            own = replace(own, geometry=replace(own.geometry, height=SMALL, width=SMALL))
        seconds = self.plan.pace * cost * _PASSES_IN_A_STEP * recipe.BATCH
        if not (steps := planning.training_steps(options.minutes, seconds)):
            return None
        train = self.train.subset(~self._held_out)
        train = train.subset(stratified_part(train, _MOST_TRAINING_IMAGES, "trained member"))
        return Tuner(
            start,
            own,
            self.canvas,
            train,
            steps,
            seconds,
            loader.hardware,
            self.folder,
            self.inputs.progress,
        )

    @property
    def _is_asked(self) -> bool:
        return self.inputs.options.minutes > planning.USUAL_BUDGET

    @cached_property
    def _held_out(self) -> Tensor:
        """(N,) bool. With no field, only training images can measure the trained member."""
        units = self.train.units.unique()
        count = 0 if self.inputs.listing else max(1, round(_HELD_OUT * len(units)))
        held = units[torch.randperm(len(units), generator=generator(0, "held out"))[:count]]
        return torch.isin(self.train.units, held)


def _error(logits: Tensor, labels: Tensor) -> float:
    """Plain or balanced, whichever is worse."""
    counts = ClassCounts.of([""] * logits.shape[1], logits.argmax(dim=1), labels)
    return round(1 - min(counts.accuracy, counts.balanced_accuracy), 6)
