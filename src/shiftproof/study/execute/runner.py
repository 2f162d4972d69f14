"""The work of a study, as any one process does it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

import torch

from shiftproof.core.errors import warn
from shiftproof.core.progress import Progress
from shiftproof.core.set_names import TEST
from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.fitting import head_init
from shiftproof.fitting.context import FINAL, FitContext
from shiftproof.fitting.dry_run import Estimate, dry_run
from shiftproof.fitting.fit import FitKey, fits_of
from shiftproof.fitting.learner import Learner
from shiftproof.fitting.run import RunError, Trained, train_run
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import Spec, parse_spec
from shiftproof.models import saved
from shiftproof.study.measure import interpolation
from shiftproof.study.measure.hard_examples import save_hard_examples, save_suspects
from shiftproof.study.measure.inference import measure, model_stats
from shiftproof.study.measure.loader import ModelLoader
from shiftproof.study.measure.sharpness import measure_sharpness
from shiftproof.study.prepare.eval_sets import Sets
from shiftproof.study.storage.folder import RunFolder, StudyFolder

RunKey = tuple[Spec, int]
"""A method and a seed. With folds, the seed is also the number of the fold that is tested."""
Failure = dict[str, Any]


class Runner(Protocol):
    """Does the work that workers can share."""

    def train(self, runs: Mapping[RunKey, float]) -> list[Failure]:
        """Train `runs`, which are given with their expected seconds. No failure stops the rest."""

    def measure(self, runs: Sequence[RunFolder], seconds: float) -> None:
        """Save the logits that `runs` lack."""


@dataclass(frozen=True)
class LocalRunner:
    folder: StudyFolder
    context: FitContext
    sets: Sets
    progress: Progress

    def is_finished(self, run: RunKey) -> bool:
        return self.folder.run(run[0].text, run[1]).is_finished

    def train(self, runs: Mapping[RunKey, float]) -> list[Failure]:
        failures, waiting, kept = [], list(runs), set[FitKey]()
        context_for = lru_cache(maxsize=1)(self.context.for_seed)
        while waiting:
            spec, seed = run = waiting.pop(0)
            context = context_for(seed)
            try:
                if not self.is_finished(run):
                    self._train(context, spec, seed, runs[run])
            except RunError as error:
                failures.append(self.failure(run, str(error)))
                kept |= set(fits_of(*run) if error.may_pass else ())
            needed = {key for later in waiting for key in fits_of(*later)}
            for key in set(fits_of(*run)) - needed:
                context.shared.pop(key, None)
                if key not in kept:
                    (context.checkpoints / key.name).remove()
        return failures

    def failure(self, run: RunKey, cause: str) -> Failure:
        self.progress.note(f"{run[0].text}, {self.context.repeat} {run[1]} failed: {cause}")
        return {"method": run[0].text, "seed": run[1], "cause": cause}

    def measure(
        self, runs: Sequence[RunFolder], seconds: float, names: Sequence[str] | None = None
    ) -> None:
        measure(
            self.folder,
            runs,
            self.sets,
            self._loader,
            self.progress,
            seconds,
            lambda: self.spectrum,
            names,
        )

    def measure_parents(self, runs: Sequence[RunFolder], seconds: float) -> None:
        interpolation.measure_parents(
            self.folder, runs, self.sets, self._loader, self.progress, seconds
        )

    def measure_sharpness(self, runs: Sequence[RunFolder], seconds: float) -> None:
        for run in runs:
            images = self.context.for_seed(run.seed).splits.train
            measure_sharpness(
                [run], images, "training", self._loader, self.progress, seconds / len(runs)
            )

    def train_final(self, spec: Spec, estimate: Estimate | None) -> None:
        """After folds, train a method once more. Its temperature comes from the folds' tests."""
        final = self.folder.final(spec.text)
        if final.is_finished:
            return
        context = self.context.for_final_model(keep_validation=spec.needs_validation)
        runs, test = self.folder.finished_runs(spec.text), self.sets.images[TEST]
        logits = torch.cat([run.read_logits(TEST) for run in runs], dim=1)
        labels = torch.cat([test.known_labels[test.rows_of(run.seed)] for run in runs])
        seconds = (estimate or dry_run(context, spec)).run_seconds
        temperature = fit_temperature(logits, labels)
        try:
            trained = train_run(context, spec, 0, self.progress, seconds, temperature=temperature)
        except RunError as error:
            warn(f"The final model of {spec.text} could not be trained: {error}.")
            return
        _save(trained, final)
        thresholds = asdict(replace(trained.model.thresholds, familiar=()))
        images = len(context.splits.train)
        final.write_record({"method": spec.text, "images": images, "thresholds": thresholds})

    def tidy_up(self, runs: Sequence[RunKey]) -> None:
        """Remove the checkpoints that `runs` no longer need. Those of other runs stay."""
        (self.context.checkpoints / FINAL).remove()
        needed = {key for run in runs if not self.is_finished(run) for key in fits_of(*run)}
        for spec, seed in runs:
            names = [key.name for key in fits_of(spec, seed) if key not in needed]
            for name in (head_init.FOLDER, *names):
                (self.context.checkpoints_of(seed) / name).remove()
        self.folder.sweep()

    @property
    def _loader(self) -> ModelLoader:
        context = self.context
        return ModelLoader(
            context.hardware.device,
            context.factory.builder,
            lambda model: context.frozen_backbone(under_heads=model.trunk is not None),
            lambda blocks: context.frozen_backbone(blocks=blocks),
            context.blocks,
        )

    @cached_property
    def spectrum(self) -> Spectrum:
        on_images = replace(self.context, blocks=None)
        return Learner.of(on_images, parse_spec(BASELINE), 0, dry_run=True).run.spectrum()

    def _train(self, context: FitContext, spec: Spec, seed: int, seconds: float) -> None:
        trained, run = (
            train_run(context, spec, seed, self.progress, seconds),
            self.folder.run(spec.text, seed),
        )
        _save(trained, run)
        shipped = self._loader.load(run)
        record = trained.record | model_stats(run, shipped, context.splits.train.images)
        compute = self._loader.compute_for(spec.text, shipped)
        if trained.speed:
            error, fold = 1 - record["validation"]["accuracy"], seed if context.folds else None
            save_hard_examples(
                self.folder, run, trained.speed, shipped, context.splits.train, error, fold, compute
            )
        elif seed == 0:
            save_suspects(run, shipped, context.splits, compute)
        if trained.parents and spec.merging:
            digests = interpolation.save_parents(self.folder, trained.parents)
            record["parents"] = {"alpha": spec.merging.interpolation_weight(), "weights": digests}
        run.write_record(record)


def _save(trained: Trained, run: RunFolder) -> None:
    if trained.unmet:
        warn(f"{trained.unmet}. That model has the usual thresholds instead.")
    if trained.at_chance:
        warn(trained.at_chance)
    run.clear()
    saved.save(trained.model, run.model, trained.provenance)
