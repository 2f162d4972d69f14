"""The commands. Each hands its options to the Python function of the same name."""

import io
import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import shiftproof
from shiftproof.cli import options as o
from shiftproof.cli import tables
from shiftproof.cli.config import read_config
from shiftproof.core.errors import InputError, InputWarning, warn
from shiftproof.core.launch import launched_as
from shiftproof.core.text import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        tables.say(f"shiftproof {shiftproof.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """See how an image classifier breaks under shift, and which remedy is worth its cost."""
    place = launched_as()
    if place.processes > 1 and context.invoked_subcommand != "train":
        if place.rank:
            raise typer.Exit
        warn("Only train uses all of torchrun's processes. For compare, see --workers.")


@app.command()
def demo(out: o.StudyOut = Path("shiftproof-demo"), quiet: o.Quiet = False) -> None:
    """Run a whole comparison on clothing images, offline, in a few minutes."""
    tables.show_results(shiftproof.demo(out, progress=not quiet), out)


@app.command()
def compare(
    data: o.Data,
    out: o.StudyOut,
    methods: o.Methods = None,
    seeds: o.Seeds = None,
    folds: o.Folds = None,
    model: o.Model = None,
    pretrained: o.Pretrained = None,
    prompt: o.Prompt = None,
    size: o.Size = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    lr: o.LearningRate = None,
    weight_decay: o.WeightDecay = None,
    flip: o.Flip = None,
    limit: o.Limit = None,
    hold_out: o.HoldOut = None,
    skip_bad: o.SkipBad = None,
    alter: o.Alter = None,
    precision: o.Precision = None,
    compile: o.Compile = None,
    max_error: o.MaxError = None,
    coverage: o.Coverage = None,
    set_coverage: o.SetCoverage = None,
    anomaly_score: o.AnomalyScore = None,
    test: o.Test = None,
    shift: o.Shift = None,
    unlabelled: o.Unlabelled = None,
    anomaly: o.Anomaly = None,
    restrict: o.Restrict = None,
    corruptions: o.Corruptions = None,
    corrupted_images: o.CorruptedImages = None,
    adapt: o.Adapt = None,
    sharpness: o.Sharpness = None,
    goal: o.Goal = None,
    max_clean_loss: o.MaxCleanLoss = None,
    max_cost: o.MaxCost = None,
    controls: o.Controls = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    config: o.Config = None,
    quiet: o.Quiet = False,
) -> None:
    """Train several methods, measure them under shift, and recommend one."""
    arguments = _arguments(locals())
    tables.show_results(shiftproof.compare(**arguments), out)


@app.command()
def train(
    data: o.Data,
    out: o.ModelOut,
    method: o.Method = None,
    seed: o.Seed = None,
    model: o.Model = None,
    pretrained: o.Pretrained = None,
    prompt: o.Prompt = None,
    size: o.Size = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    lr: o.LearningRate = None,
    weight_decay: o.WeightDecay = None,
    flip: o.Flip = None,
    limit: o.Limit = None,
    hold_out: o.HoldOut = None,
    skip_bad: o.SkipBad = None,
    alter: o.Alter = None,
    precision: o.Precision = None,
    compile: o.Compile = None,
    max_error: o.MaxError = None,
    coverage: o.Coverage = None,
    set_coverage: o.SetCoverage = None,
    anomaly_score: o.AnomalyScore = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    config: o.Config = None,
    quiet: o.Quiet = False,
) -> None:
    """Train, calibrate and save one model."""
    arguments = _arguments(locals())
    folder = shiftproof.train(**arguments)
    if not launched_as().rank:
        tables.say(f"Model: {folder}")


@app.command()
def evaluate(
    model: o.AnyModel,
    out: o.StudyOut,
    test: o.Test = None,
    shift: o.Shift = None,
    unlabelled: o.Unlabelled = None,
    anomaly: o.Anomaly = None,
    restrict: o.Restrict = None,
    corruptions: o.Corruptions = None,
    corrupted_images: o.CorruptedImages = None,
    adapt: o.Adapt = None,
    sharpness: o.Sharpness = None,
    train: o.Train = None,
    classes: o.Classes = None,
    size: o.ModelSize = None,
    mean: o.Mean = None,
    std: o.Std = None,
    skip_bad: o.SkipBad = None,
    alter: o.Alter = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Measure any classifier on clean, shifted, corrupted and anomalous images."""
    arguments = _arguments(locals())
    tables.show_results(shiftproof.evaluate(**arguments), out)


@app.command()
def predict(
    model: o.ShippedModel,
    paths: o.Paths,
    out: o.TableOut = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Classify images, or abstain and say why. Writes CSV."""
    from shiftproof.study.progress import Progress  # These need PyTorch, which --help does not.
    from shiftproof.study.shipping.prediction_table import write_predictions

    rows = shiftproof.iter_predictions(model, paths, device=device)
    write_predictions(rows, out, Progress(visible=not quiet))


@app.command()
def export(model: o.SavedModel, out: o.FileOut) -> None:
    """Write a model as one ONNX or torch.export file, and check it against PyTorch."""
    tables.say(f"Exported: {shiftproof.export(model, out=out)}")


@app.command()
def calibrate(
    model: o.AnyModel,
    data: o.HeldOutData,
    out: o.ModelOut,
    max_error: o.MaxError = None,
    coverage: o.Coverage = None,
    set_coverage: o.SetCoverage = None,
    anomaly_score: o.AnomalyScore = None,
    classes: o.Classes = None,
    size: o.ModelSize = None,
    mean: o.Mean = None,
    std: o.Std = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Set a model's thresholds for another target, or on other images. Trains nothing."""
    arguments = _arguments(locals())
    tables.say(f"Model: {shiftproof.calibrate(**arguments)}")


@app.command()
def adapt(
    model: o.SavedModel,
    paths: o.Paths,
    out: o.ModelOut,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Estimate a model's batch-norm statistics again, on unlabelled images from the field."""
    adapted = shiftproof.adapt(model, paths, out=out, device=device, progress=not quiet)
    tables.say(f"Model: {adapted}")


@app.command()
def corrupt(
    data: o.Data,
    out: o.FolderOut,
    names: o.CorruptionNames = None,
    severities: o.Severities = None,
    size: o.ShorterSide = None,
    seed: o.Seed = None,
    data_root: o.DataRoot = None,
    quiet: o.Quiet = False,
) -> None:
    """Write corrupted copies of a set of images, as NAME/SEVERITY/CLASS/FILE.png."""
    arguments = _arguments(locals())
    tables.say(f"Images: {shiftproof.corrupt_folder(**arguments)}")


@app.command()
def merge(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL…", help="Two or more models.")],
    out: o.ModelOut,
    alpha: o.Alpha = None,
    calibrate: o.Calibrate = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Average the weights of saved models that were fine-tuned from one network."""
    arguments = _arguments(locals())
    tables.say(f"Model: {shiftproof.merge(**arguments)}")


@app.command()
def check(
    data: o.Data,
    test: o.Test = None,
    shift: o.Shift = None,
    as_json: o.Json = False,
    data_root: o.DataRoot = None,
    quiet: o.Quiet = False,
) -> None:
    """List the classes, sizes, unreadable files, duplicates and leaks. Trains nothing."""
    arguments = _arguments(locals())
    del arguments["as_json"]
    found = shiftproof.check(**arguments)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        tables.show_check(found)
    if found["errors"]:
        raise InputError(" ".join(found["errors"]))


@app.command()
def report(
    study: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")],
    goal: o.Goal = None,
    max_clean_loss: o.MaxCleanLoss = None,
    max_cost: o.MaxCost = None,
) -> None:
    """Write a study's report again, with another goal or limit if you like. Trains nothing."""
    results = shiftproof.write_report(
        study, goal=goal, max_clean_loss=max_clean_loss, max_cost=max_cost
    )
    tables.show_results(results, study)


@app.command()
def reproduce(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A claim. Without one, they are listed.")
    ] = None,
    scale: o.Scale = None,
    out: o.ClaimsOut = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    data_root: o.DataRoot = None,
    device: o.Device = None,
    quiet: o.Quiet = False,
) -> None:
    """Put one of the papers' claims to the test. Run it again to resume."""
    arguments = _arguments(locals())
    if name is None:
        tables.show_claims(shiftproof.list_claims())
    else:
        tables.show_evidence(shiftproof.reproduce(**arguments))


@app.command()
def methods() -> None:
    """List the methods and their settings."""
    tables.show_methods(shiftproof.list_methods())


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options as keyword arguments: the typed ones over those in `--config`."""
    typed = {name: value for name, value in options.items() if value is not None}
    arguments = read_config(typed.pop("config"), options) if "config" in typed else {}
    for name in ("shift", "unlabelled", "anomaly"):
        if name in typed:
            typed[name] = arguments.get(name, {}) | o.named_sets(name, typed[name])
    typed["progress"] = not typed.pop("quiet")
    return arguments | typed


def main() -> None:
    """Exit with 0 when done, 2 when the input is at fault, and 1 for anything else."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Any name prints in any locale.
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="shiftproof")
        except InputError as error:
            print(printable(f"Error: {error}"), file=sys.stderr)
            sys.exit(2)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    kind = "Warning" if category is InputWarning else category.__name__
    if not launched_as().rank:
        print(printable(f"{kind}: {message}"), file=sys.stderr)
