"""Train one model."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from shiftproof.core import files
from shiftproof.core.errors import InputError, collected_warnings
from shiftproof.core.text import duration
from shiftproof.data.sources import Data, open_data
from shiftproof.evaluation.thresholds import Target
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import parse_specs
from shiftproof.models import saved
from shiftproof.models.architectures import Builder
from shiftproof.models.start import Model
from shiftproof.report.wording import promises
from shiftproof.study.progress import Progress
from shiftproof.study.runs import RunError, train_run, try_out
from shiftproof.study.settings import (
    StrPath,
    TrainingOptions,
    check_outside,
    check_whole,
    optional_path,
)
from shiftproof.study.setup import prepare


def train(
    data: Data,
    *,
    out: StrPath,
    method: str = BASELINE,
    seed: int = 0,
    model: Model | None = None,
    pretrained: bool | None = None,
    prompt: Sequence[str] | None = None,
    build: Builder | None = None,
    size: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    flip: bool | None = None,
    limit: int | None = None,
    hold_out: Sequence[str] | None = None,
    skip_bad: bool = False,
    alter: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    max_error: float | None = None,
    coverage: float | None = None,
    set_coverage: float | None = None,
    anomaly_score: str | None = None,
    data_root: StrPath | None = None,
    progress: bool = True,
) -> Path:
    """Train and calibrate one model on `data`, and save it in the folder `out`.

    The arguments are the options of `shiftproof train`. `data` may also be a
    `torch.utils.data.Dataset` of (image, label), and `model` a function that builds an
    `nn.Module`.

    Returns:
        The model's folder, for `load` and `evaluate`.

    Raises:
        InputError: If an input cannot be used, or the training diverges. Also if the model
            turns out to err too often for `max_error`; it is then saved with the usual thresholds.
    """
    spec, *others = parse_specs(method)
    if others:
        raise InputError(
            f"train takes one method, got {method!r}. Join methods with +, or use compare."
        )
    check_whole("seed", seed, 0)
    options = TrainingOptions(
        model=model,
        pretrained=pretrained,
        prompt=prompt,
        build=build,
        size=size,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        weight_decay=weight_decay,
        flip=flip,
        limit=limit,
        hold_out=hold_out or (),
        skip_bad=skip_bad,
        alter=alter,
        device=device,
        precision=precision,
        target=Target(
            max_error=max_error,
            coverage=coverage,
            set_coverage=set_coverage,
            anomaly_score=anomaly_score,
        ),
    )
    folder, display = Path(out), Progress(progress)
    check_outside(folder, [data])
    files.check_free(folder)

    with collected_warnings():
        setup = prepare(open_data(data, root=optional_path(data_root)), options, display)
        setup.announce(display)
        seconds = try_out(setup, spec).run_seconds
        display.note(f"Method: {spec.text}. {spec.summary}\nExpect about {duration(seconds)}.")
        display.expect(seconds)
        with files.filling(folder):
            try:
                trained = train_run(setup, spec, seed, display, seconds)
            except RunError as error:
                raise InputError(f"Training failed: {error}. No model was saved.") from error
            saved.save(trained.model, folder, trained.provenance)
    if trained.unmet:
        raise InputError(
            f"{trained.unmet}. The model is saved in {folder} with the usual thresholds; "
            "`shiftproof calibrate` sets others."
        )
    display.note(promises(asdict(trained.model.thresholds)))
    return folder
