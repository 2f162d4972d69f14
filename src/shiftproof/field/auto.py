"""`auto` from top to bottom: check, plan, read, solve, save, report."""

import time
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path

from shiftproof.core.errors import InputError, collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.core.text import a_few, counted
from shiftproof.data.depth import with_range
from shiftproof.data.geometry import Geometry
from shiftproof.data.image_options import describe_pixels
from shiftproof.data.image_set import ImageSet
from shiftproof.data.leaks import warn_of_leaks, warn_of_near_leaks
from shiftproof.data.mirroring import mirrored_classes
from shiftproof.data.sources import Data, open_data
from shiftproof.data.units import sketch
from shiftproof.evaluation.thresholds import Target
from shiftproof.field import planning, results, shipping, summary, trials
from shiftproof.field.asking import ask_for_labels
from shiftproof.field.backbones import Backbones
from shiftproof.field.folder import FieldFolder
from shiftproof.field.images import FieldImages, FieldListing
from shiftproof.field.inputs import Inputs
from shiftproof.field.labelling.labels import keep_labels
from shiftproof.field.labelling.page import PAGE
from shiftproof.field.options import AutoOptions
from shiftproof.field.planning import Plan, Workload
from shiftproof.field.results import Results
from shiftproof.field.tuning import Tuner
from shiftproof.models.hugging_face import zero_shot
from shiftproof.study.execute.pools import open_pool
from shiftproof.study.options import check_outside
from shiftproof.study.results.command_line import word
from shiftproof.training.hardware import Hardware


def run_auto(
    data: Data,
    options: AutoOptions,
    out: Path,
    progress: Progress,
    train_own: Callable[[str], Path],
    remark: str | None = None,
) -> Results:
    """`train_own` trains one of our networks by its name. `remark` opens the report."""
    folder, target = (
        FieldFolder(out),
        Target(max_error=options.max_error, coverage=options.coverage),
    )
    check_outside(out, [data, options.field])
    folder.check_ours("auto")
    hardware = Hardware.choose(options.device, options.float_precision)
    opened_pool = open_pool(options.workers, options.scheduler, options.device)
    with collected_warnings() as warnings, opened_pool as pool:
        # Check. Whatever is wrong with the lists and the labels stops the job here.
        inputs = replace(_open(data, options, out, progress), pool=pool)
        shape = inputs.source.part(200).typical_shape()
        with folder.opened("auto"):
            if inputs.listing:
                keep_labels(out, inputs.listing.labels)

            # Plan.
            available = Backbones(shape, hardware, train_own, progress, inputs.options)
            plan = _plan(folder, available, inputs)
            backbones = available.load(plan.backbones)
            deadline = time.monotonic() + 60 * options.budget
            names = planning.titles(plan.backbones)
            where = f"{hardware.device} in {summary.precision_of(backbones, hardware)}"
            progress.note("\n".join([f"Backbones: {names}, on {where}", *plan.notes]))
            if (options.prompt or options.describe) and not any(x.reads_text for x in backbones):
                warn(str(zero_shot.no_text_tower(names)))

            # Read. The list to label comes first, so that labelling can go on meanwhile.
            canvas = backbones[0].backbone.canvas
            train = inputs.read_training(canvas, plan.training_images)
            field = inputs.read_field(canvas, plan.field_images)
            warn_of_leaks(train, {"field": field.images} if field else {})
            if field:
                trained = frozenset(train.images.digests())
                field = replace(field, mirrors=not mirrored_classes(train), trained=trained)
                warn_of_near_leaks(train, {"field": field.images}, mirrors=field.mirrors)
                field.answers.warn_of_bias()
                ask_for_labels(out, field, inputs.source)
                if not field.answers.labels:
                    progress.note(f"You can start labelling now, in {out / PAGE}.")
            problem = inputs.problem(backbones, train, field)

            # Fine-tune, if there is need and time.
            tuner = Tuner(inputs, backbones, train, folder.backbones)
            folder.update_plan(plan := trials.with_tunings(plan, problem, tuner, deadline))
            plan = replace(plan, notes=[*plan.notes, *trials.notes(plan, problem, tuner)])
            if plan.tuned:
                members, tuned_on = tuner.load(plan.tuned)
                backbones = [*backbones, *members]
                problem = inputs.problem(backbones, train, field, tuned_on)

            # Solve and save.
            solution = problem.solve(target)
            model = shipping.joined_model(backbones, solution, inputs.classes, _seen(train, field))
            job = summary.Job(out, inputs.source, train, field, plan, backbones, problem, solution)
            provenance = {
                "method": "auto",
                "summary": job.summary,
                "seed": 0,
                "pretrained": job.is_pretrained,
            }
            identity = shipping.identity(backbones, solution, model)
            if kept := folder.replace_model(model, provenance, identity):
                size = sum(file.stat().st_size for file in kept.rglob("*")) / 1e6
                progress.note(
                    f"The model that this one replaces is kept in {kept} ({size:,.0f} MB). Delete "
                    "it if you do not need it."
                )

            # Report.
            content = results.assemble(
                "auto",
                model,
                place=folder.model.name,
                summary=job.summary,
                setup=job.setup(hardware),
                commands=_commands(data, options, out),
                warnings=warnings,
                field=job.field_results(),
            )
            content |= {"auto": job.model_results(folder.model), "remark": remark}
            content = folder.publish(content)
    if solution.unmet:
        raise InputError(
            f"{solution.unmet}. The model in {folder.model} has the usual thresholds, and "
            f"{folder.report} shows what they give."
        )
    return content


def _open(data: Data, options: AutoOptions, out: Path, progress: Progress) -> Inputs:
    source = open_data(data, reading=options)["train"]
    if len(source.classes) < 2:
        raise InputError(
            f"{source.origin}: has only the class {a_few(source.classes)}. Add another class."
        )
    listing = None
    if options.field is not None:
        listing = FieldListing.open(options, out, source.classes, options.added_classes)
    shown = with_range(options.applied_to(Geometry(3, 1, 1)), source)
    settled = replace(options, pixel_range=shown.pixel_range)
    inputs = Inputs(source.shown_as(shown), listing, settled, progress)
    described = {*inputs.classes, *options.added_classes}
    zero_shot.sentences_about(sorted(described), options.prompt, options.describe)
    lines = [f"Training: {counted(len(source), 'image')}: {source.describe_classes()}"]
    lines += filter(None, [describe_pixels(shown)])
    if listing:
        labels = counted(int((listing.codes >= 0).sum()), "label")
        lines.append(f"Field: {counted(len(listing.paths), 'image')}, with {labels}")
    progress.note("\n".join(lines))
    return inputs


def _plan(folder: FieldFolder, available: Backbones, inputs: Inputs) -> Plan:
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
        return sketch(train.images)
    labelled = field.images.subset(field.answers.codes >= 0)
    return sketch(train.images) | sketch(field.images.images) | sketch(labelled.images, None)


def _commands(data: Data, options: AutoOptions, out: Path) -> tuple[str, str]:
    changed = {
        each.name: value
        for each in fields(options)
        if (value := getattr(options, each.name)) is not None and value != each.default
    }
    return results.commands(["auto", word(data)], changed, out)
