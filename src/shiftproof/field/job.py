"""The open job: the images, their features and their labels, in memory and in one folder."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path

from torch import Tensor

from shiftproof.core.errors import collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.data.fingerprints import fingerprints
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import warn_of_leaks, warn_of_near_leaks
from shiftproof.data.mirroring import mirrored_classes
from shiftproof.data.sources import Data
from shiftproof.evaluation.thresholds import Target
from shiftproof.field.folder import FieldFolder
from shiftproof.field.images.inputs import Inputs, open_inputs
from shiftproof.field.images.sample import FieldImages, FieldListing
from shiftproof.field.labelling.asking import ask_for_labels
from shiftproof.field.labelling.labels import keep_labels
from shiftproof.field.labelling.page import PAGE
from shiftproof.field.members import planning, trials
from shiftproof.field.members.extraction import pose
from shiftproof.field.members.loader import Loader
from shiftproof.field.members.planning import Plan, Workload
from shiftproof.field.members.tuning import Tuner
from shiftproof.field.options import AutoOptions
from shiftproof.field.results import document
from shiftproof.field.results.model import Outcome, precision_of
from shiftproof.field.solving import shipping
from shiftproof.field.solving.problem import Problem
from shiftproof.field.solving.solution import Solution, solve
from shiftproof.jobs.echo import word
from shiftproof.jobs.folder import check_outside
from shiftproof.jobs.results import Results, setup_of
from shiftproof.models.hugging_face import zero_shot
from shiftproof.training.hardware import Hardware


class FieldJob:
    """Open it with `opened`. It then takes labels, solves and saves as often as it is asked."""

    def __init__(
        self, data: Data, inputs: Inputs, folder: FieldFolder, warnings: list[str]
    ) -> None:
        self.data, self.inputs, self.folder, self._warnings = data, inputs, folder, warnings
        options = inputs.options
        self._hardware = Hardware.choose(options.device, options.float_precision)

    @classmethod
    @contextmanager
    def opened(
        cls, data: Data, options: AutoOptions, out: Path, progress: Progress
    ) -> Iterator["FieldJob"]:
        """Whatever is wrong with the lists and the labels stops the job here."""
        folder = FieldFolder(out)
        check_outside(out, [data, options.field])
        folder.check_ours("auto")
        with collected_warnings() as warnings, options.open_pool(options.device) as pool:
            inputs = replace(open_inputs(data, options, out, progress), pool=pool)
            job = cls(data, inputs, folder, warnings)
            with folder.opened("auto"):
                if inputs.listing:
                    keep_labels(out, inputs.listing.labels)
                yield job

    def read(self) -> None:
        """Choose the members, and read the images."""
        inputs, options, progress = self.inputs, self.inputs.options, self.inputs.progress
        shape = inputs.source.part(200).typical_shape()
        loader = Loader(shape, self._hardware, progress, options)
        self.plan = _plan(self.folder, loader, inputs)
        self.members = loader.load(self.plan.backbones)
        self._deadline = time.monotonic() + 60 * options.budget
        names = planning.titles(self.plan.backbones)
        where = f"{self._hardware.device} in {precision_of(self.members, self._hardware)}"
        progress.note("\n".join([f"Backbones: {names}, on {where}", *self.plan.notes]))
        if (options.prompt or options.describe) and not any(x.reads_text for x in self.members):
            warn(str(zero_shot.no_text_tower(names)))
        self.train = inputs.read_training(
            self.members[0].backbone.canvas, self.plan.training_images
        )
        self._read_field()

    def ask(self) -> None:
        """Write the list and the page, so that labelling can go on during the rest."""
        if self.field:
            ask_for_labels(self.folder.path, self.field, self.inputs.source)
            if not self.field.answers.labels:
                self.inputs.progress.note(
                    f"You can start labelling now, in {self.folder.path / PAGE}."
                )

    def add_labels(self, files: Sequence[Path]) -> None:
        options, classes = replace(self.inputs.options, labels=files), self.inputs.source.classes
        listing = FieldListing.open(options, self.folder.path, classes, options.added_classes)
        keep_labels(self.folder.path, listing.labels)
        self.inputs = replace(self.inputs, listing=listing)
        self._read_field()

    def train_members(self) -> None:
        """Fine-tune, if there is need and time."""
        tuner = Tuner(self.inputs, self.members, self.train, self.folder.backbones)
        self.folder.update_plan(
            plan := trials.with_tunings(self.plan, self.problem, tuner, self._deadline)
        )
        self.plan = replace(plan, notes=[*plan.notes, *trials.notes(plan, self.problem, tuner)])
        if plan.tuned:
            tuned, self._tuned_on = tuner.load(plan.tuned)
            self.members = [*self.members, *tuned]
            self._forget()

    _tuned_on: Tensor | None = None

    @cached_property
    def problem(self) -> Problem:
        return pose(self.inputs, self.members, self.train, self.field, self._tuned_on)

    @cached_property
    def solution(self) -> Solution:
        return solve(self.problem, self.inputs.options.target)

    def save(self, remark: str | None = None) -> Results:
        """Write the model and the report. `remark` opens the report."""
        folder, inputs, solution = self.folder, self.inputs, self.solution
        seen = _seen(self.train, self.field)
        model = shipping.joined_model(self.members, solution, inputs.classes, seen)
        outcome = Outcome(
            *(folder.path, inputs.source, self.train, self.field, self.plan, self.members),
            *(self.problem, solution, self._without_size_limit()),
        )
        provenance = {
            "method": "auto",
            "summary": outcome.summary,
            "seed": 0,
            "pretrained": outcome.is_pretrained,
        }
        identity = shipping.identity(self.members, solution, model)
        if kept := folder.replace_model(model, provenance, identity):
            size = sum(file.stat().st_size for file in kept.rglob("*")) / 1e6
            inputs.progress.note(
                f"The model that this one replaces is kept in {kept} ({size:,.0f} MB). Delete "
                "it if you do not need it."
            )
        content = document.assemble(
            "auto",
            model,
            place=folder.model.name,
            summary=outcome.summary,
            setup=setup_of(model, provenance) | outcome.setup(self._hardware),
            commands=_commands(self.data, inputs.options, folder.path),
            field=outcome.field_results(),
        )
        content |= {"auto": outcome.model_results(folder.model), "remark": remark}
        return folder.publish(content | {"warnings": self._warnings})

    def _read_field(self) -> None:
        train = self.train
        field = self.inputs.read_field(self.members[0].backbone.canvas, self.plan.field_images)
        warn_of_leaks(train, {"field": field.images} if field else {})
        if field:
            trained = frozenset(train.images.digests())
            field = replace(field, mirrors=not mirrored_classes(train), trained=trained)
            warn_of_near_leaks(train, {"field": field.images}, mirrors=field.mirrors)
            field.answers.warn_of_bias()
        self.field = field
        self._forget()

    def _forget(self) -> None:
        for name in ("problem", "solution"):
            vars(self).pop(name, None)

    def _without_size_limit(self) -> Solution | None:
        lineup = self.problem.lineup
        if lineup.whole in lineup.allowed or not self.field:
            return None
        free = replace(lineup, limit=None)
        return solve(
            replace(self.problem, lineup=free, set_aside=self.solution.set_aside), Target()
        )


def _plan(folder: FieldFolder, available: Loader, inputs: Inputs) -> Plan:
    options, in_field = inputs.options, len(inputs.listing.paths) if inputs.listing else 0
    devices = inputs.pool.devices if inputs.pool else 1
    request = {
        "budget": float(options.budget),
        "models": options.models,
        "has_field": bool(in_field),
        "fine_tune": options.fine_tune,
        "precision": options.precision,
        "devices": devices,
    }
    request |= {"max_megabytes": options.max_megabytes, "training_images": len(inputs.source)}
    if plan := folder.stored_plan(request):
        return plan
    work = Workload(
        len(inputs.source), in_field, len(inputs.source.classes), options.budget, devices
    )
    plan = available.plan(work, inputs.pixels)
    folder.store_plan(request, plan)
    return plan


def _seen(train: ImageSet, field: FieldImages | None) -> frozenset[str]:
    """Every labelled field image is named, since `evaluate` must not measure on one."""
    if field is None:
        return fingerprints(train.images)
    return fingerprints(train.images) | fingerprints(field.images.images)


def _commands(data: Data, options: AutoOptions, out: Path) -> tuple[str, str]:
    changed = {
        each.name: value
        for each in fields(options)
        if (value := getattr(options, each.name)) is not None and value != each.default
    }
    return document.commands(["auto", word(data)], changed, out)
