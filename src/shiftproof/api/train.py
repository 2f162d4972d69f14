"""Train one model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from shiftproof.api.arguments import Arguments, taking
from shiftproof.core.errors import InputError, collected_warnings, warn
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath, check_whole
from shiftproof.core.text import duration
from shiftproof.data.reading import Reading
from shiftproof.data.sources import Data, open_data
from shiftproof.evaluation.thresholds import Target
from shiftproof.fitting.context import FitContext, prepare
from shiftproof.fitting.dry_run import dry_run
from shiftproof.fitting.fit import fits_of
from shiftproof.fitting.options import TrainingOptions
from shiftproof.fitting.run import RunError, train_run
from shiftproof.jobs.folder import Manifest, check_outside, differences_between
from shiftproof.jobs.model_folder import ModelFolder
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import Spec, parse_specs
from shiftproof.models.damage import describe_damage
from shiftproof.report.wording import promises
from shiftproof.training.hardware import own_device
from shiftproof.training.team import Team, joined


@dataclass(frozen=True, kw_only=True)
class _Arguments(Arguments, TrainingOptions, Target, Reading):
    data: Data = field(kw_only=False)
    out: StrPath
    method: str | Sequence[str] = BASELINE
    seed: int = 0


@taking(_Arguments)
def train(given: _Arguments) -> Path:
    """Train and calibrate one model on `data`, and save it in the folder `out`.

    The arguments are the options of `shiftproof train`. `data` may also be a
    `torch.utils.data.Dataset` of (image, label), and `model` a function that builds an
    `nn.Module`. Called again with the same `out`, it goes on from its checkpoints. Under
    `torchrun`, the processes share each batch.

    Returns:
        The model's folder, for `load` and `evaluate`.

    Raises:
        InputError: If an input cannot be used, or the training diverges. Also if the model
            turns out to err too often for `max_error`; it is then saved with the usual thresholds.
    """
    spec, *others = parse_specs(given.method)
    if others:
        raise InputError(
            f"train takes one method, got {given.method!r}. Join methods with +, or use compare."
        )
    if spec.backbone is not None or isinstance(given.model, list | tuple):
        raise InputError(
            "train takes one model, as --model NAME, and a method without @. To try several "
            "models, use compare."
        )
    if given.blocks and spec.needs_images:
        raise InputError(f"{spec.text} must train the whole network. Drop --blocks.")
    seed, out = given.seed, Path(given.out)
    check_whole("seed", seed, 0)
    options, target = given.group(TrainingOptions), given.group(Target)
    check_outside(out, [given.data])
    where = own_device(given.device)
    with joined(where) as team, collected_warnings():
        folder, display = ModelFolder(out, team), Progress(given.progress and team.leads)
        folder.check_ours()
        parts = open_data(given.data, reading=given.group(Reading))
        options = replace(options, device=str(where))
        context = prepare(
            parts, options, display, target=target, begun_with=folder.settings(), specs=[spec]
        )
        request = _request(context, spec, seed)
        _check_team(team, context, request)
        if folder.holds_model_of(request):
            display.note("This model is finished already.")
        else:
            if folder.is_damaged():
                display.note(describe_damage(folder.path, "It is trained again."))
            hardware = replace(context.hardware, team=team)
            context = replace(context, hardware=hardware, checkpoints=folder.checkpoints)
            _train(context, spec, seed, folder, request, display)
        _tell_outcome(folder, target)
    return folder.path


def _tell_outcome(folder: ModelFolder, target: Target) -> None:
    """From the folder, so that the same command ends in the same way each time."""
    promised, outcome = folder.outcome()
    for alarm in outcome.get("alarms", ()):
        warn(alarm)
    if target.max_error and "max_error" not in promised:
        unmet = outcome.get("unmet") or f"--max-error {target.max_error:g} cannot be guaranteed"
        raise InputError(
            f"{unmet}. The model is saved in {folder.path} with the usual thresholds; "
            "`shiftproof calibrate` sets others."
        )


def _train(
    context: FitContext,
    spec: Spec,
    seed: int,
    folder: ModelFolder,
    request: Manifest,
    display: Progress,
) -> None:
    context.announce(display, takes_steps=bool(fits_of(spec, seed)))
    seconds = dry_run(context, spec).run_seconds
    display.note(f"Method: {spec.text}. {spec.summary}\nExpect about {duration(seconds)}.")
    display.expect(seconds)
    with folder.training(request):
        try:
            trained = train_run(context, spec, seed, display, seconds)
        except RunError as error:
            if not error.may_pass:
                folder.checkpoints.remove()
            raise InputError(f"Training failed: {error}. No model was saved.") from error
        alarms = [*trained.alarms, *filter(None, [trained.at_chance])]
        outcome = {"unmet": trained.unmet, "alarms": alarms}
        folder.save(trained.model, trained.provenance, request, outcome)
    display.note(promises(asdict(trained.model.thresholds)))


def _request(context: FitContext, spec: Spec, seed: int) -> Manifest:
    """What must be the same for a stopped run to go on."""
    # Every setting, since the text leaves out the defaults, which another release may change.
    own = {f"{name}:{key}": x for name, each in spec.settings.items() for key, x in each.items()}
    settings = {"method": spec.plain_text, "seed": seed} | context.settings() | own
    return {"kind": "model", "settings": settings, "inputs": context.fingerprints(), "sets": {}}


def _check_team(team: Team, context: FitContext, request: Manifest) -> None:
    for other in team.from_all(request):
        if differences := differences_between(other, request):
            raise InputError(
                f"torchrun's processes disagree: {'; '.join(differences)}. Give every machine the "
                "same data and options, and --precision if their devices differ."
            )
    # An epoch is cut evenly, so a batch may be half the size; batch norm needs two examples.
    if (
        team.size > 1
        and min(context.recipe.batch_size // 2, len(context.splits.train)) < 2 * team.size
    ):
        raise InputError(
            f"{team.size} processes share each batch, so they need at least --batch-size "
            f"{4 * team.size}. Raise it, or start fewer."
        )
