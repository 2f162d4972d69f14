"""The commands that write a study."""

import json
from pathlib import Path
from typing import Any

import shiftproof
from shiftproof.cli import field_options as f
from shiftproof.cli import options as o
from shiftproof.cli import tables
from shiftproof.cli.data_options import DataOptions
from shiftproof.cli.field_summary import show_field
from shiftproof.cli.foreign_options import ForeignOptions
from shiftproof.cli.keywords import keywords, taking
from shiftproof.core.allocator import long_lived


@taking(f.FieldOptions, f.AutoOptions, o.TextOptions, DataOptions, o.DeviceOptions)
def auto(out: f.AutoOut, data: f.AutoData = None, quiet: o.Quiet = False, **options: Any) -> None:
    """Make the best model for the field, and measure it there with a few labels."""
    given = keywords(locals())
    with long_lived():
        imported = shiftproof.auto
    show_field(imported(**given), out)


def demo(
    out: o.StudyOut = Path("shiftproof-demo"), device: o.Device = None, quiet: o.Quiet = False
) -> None:
    """Compare methods on clothing images, and label a simulated field. Offline, in minutes."""
    tables.show_results(shiftproof.demo(**keywords(locals())), out)
    tables.say("\nIn the field:")
    show_field(json.loads((out / "field" / "results.json").read_bytes()), out / "field")


@taking(
    o.PlanOptions,
    o.BackboneOptions,
    o.TrainingOptions,
    o.TextOptions,
    o.ReadingOptions,
    o.TargetOptions,
    o.SetOptions,
    o.CriteriaOptions,
    DataOptions,
    o.DeviceOptions,
)
def compare(
    data: o.Data, out: o.StudyOut, config: o.Config = None, quiet: o.Quiet = False, **options: Any
) -> None:
    """Train several methods, measure them under shift, and recommend one."""
    tables.show_results(shiftproof.compare(**keywords(locals())), out)


@taking(
    f.FieldOptions,
    o.SetOptions,
    o.MetadataOptions,
    ForeignOptions,
    o.TextOptions,
    o.ReadingOptions,
    o.CopyOptions,
    DataOptions,
    o.DeviceOptions,
)
def evaluate(
    model: o.AnyModel,
    out: o.StudyOut,
    train: o.Train = None,
    quiet: o.Quiet = False,
    **options: Any,
) -> None:
    """Measure any classifier in the field, or on clean, shifted and corrupted images."""
    _show(shiftproof.evaluate(**keywords(locals())), out)


@taking(o.CriteriaOptions)
def report(study: o.Study, **options: Any) -> None:
    """Write a study's report again, with another goal or limit if you like. Trains nothing."""
    _show(shiftproof.write_report(**keywords(locals())), study)


def _show(results: dict[str, Any], folder: Path) -> None:
    is_study = results["kind"] in ("comparison", "evaluation")
    (tables.show_results if is_study else show_field)(results, folder)
