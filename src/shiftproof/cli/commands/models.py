"""The commands that make or use one model."""

import shlex
from typing import Any

import shiftproof
from shiftproof.cli import options as o
from shiftproof.cli import tables
from shiftproof.cli.data_options import DataOptions, FileListOptions
from shiftproof.cli.foreign_options import ForeignOptions
from shiftproof.cli.keywords import keywords, taking
from shiftproof.core.allocator import long_lived
from shiftproof.core.launch import launched_as


@taking(
    o.RunOptions,
    o.TrainingOptions,
    o.TextOptions,
    o.ReadingOptions,
    o.TargetOptions,
    DataOptions,
    o.DeviceOptions,
)
def train(
    data: o.Data, out: o.ModelOut, config: o.Config = None, quiet: o.Quiet = False, **options: Any
) -> None:
    """Train, calibrate and save one model."""
    folder = shiftproof.train(**keywords(locals()))
    if not launched_as().rank:
        tables.say(f"Model: {folder}")


@taking(FileListOptions)
def predict(
    model: o.ShippedModel,
    images: o.Paths,
    out: o.TableOut = None,
    heatmaps: o.HeatmapsOut = None,
    sort_into: o.SortInto = None,
    probabilities: o.Probabilities = False,
    cache: o.Cache = False,
    device: o.Device = None,
    quiet: o.Quiet = False,
    **options: Any,
) -> None:
    """Classify images, or abstain and say why. Writes CSV."""
    options |= {"heatmaps": heatmaps or False, "sort_into": sort_into, "cache": cache}
    with long_lived():
        from shiftproof.cli.prediction_table import write_predictions
        from shiftproof.core.progress import Progress  # These need PyTorch, which --help does not.

        rows = shiftproof.iter_predictions(
            model, images, device=device, probabilities=probabilities, **options
        )
    write_predictions(rows, out, Progress(visible=not quiet))


def export(
    model: o.SavedModel,
    out: o.FileOut,
    snippet: o.Snippet = None,
    precision: o.ExportPrecision = None,
    compare_on: o.CompareOn = None,
    heatmaps: o.ExportHeatmaps = False,
) -> None:
    """Write a model as one ONNX or torch.export file, and check it against PyTorch."""
    file = shiftproof.export(**keywords(locals()))
    tables.say(f"Exported: {file}\nIt takes {file.stat().st_size / 1e6:,.1f} MB.")
    if snippet:
        tables.say(f"Run it with: {shlex.join(['python', str(snippet), str(file), 'IMAGE'])}")


@taking(
    o.TargetOptions, o.MetadataOptions, ForeignOptions, o.TextOptions, DataOptions, o.DeviceOptions
)
def calibrate(
    model: o.AnyModel, data: o.HeldOutData, out: o.ModelOut, quiet: o.Quiet = False, **options: Any
) -> None:
    """Set a model's thresholds for another target, or on other images. Trains nothing."""
    tables.say(f"Model: {shiftproof.calibrate(**keywords(locals()))}")


@taking(FileListOptions)
def adapt(
    model: o.SavedModel,
    images: o.Paths,
    out: o.ModelOut,
    any_mix: o.AnyMix = False,
    device: o.Device = None,
    quiet: o.Quiet = False,
    **options: Any,
) -> None:
    """Estimate a model's batch-norm statistics again, on unlabelled images from the field."""
    tables.say(f"Model: {shiftproof.adapt(**keywords(locals()))}")


@taking(DataOptions, o.DeviceOptions)
def merge(
    models: o.SavedModels,
    out: o.ModelOut,
    alpha: o.Alpha = None,
    calibrate: o.Calibrate = None,
    quiet: o.Quiet = False,
    **options: Any,
) -> None:
    """Average the weights of saved models that were fine-tuned from one network."""
    tables.say(f"Model: {shiftproof.merge(**keywords(locals()))}")
