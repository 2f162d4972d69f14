"""The commands that write a study."""

from pathlib import Path

import shiftproof
from shiftproof.cli import options as o
from shiftproof.cli import tables
from shiftproof.cli.keywords import keywords


def demo(out: o.StudyOut = Path("shiftproof-demo"), quiet: o.Quiet = False) -> None:
    """Run a whole comparison on clothing images, offline, in a few minutes."""
    tables.show_results(shiftproof.demo(**keywords(locals())), out)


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
    tables.show_results(shiftproof.compare(**keywords(locals())), out)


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
    tables.show_results(shiftproof.evaluate(**keywords(locals())), out)


def report(
    study: o.Study,
    goal: o.Goal = None,
    max_clean_loss: o.MaxCleanLoss = None,
    max_cost: o.MaxCost = None,
) -> None:
    """Write a study's report again, with another goal or limit if you like. Trains nothing."""
    tables.show_results(shiftproof.write_report(**keywords(locals())), study)
