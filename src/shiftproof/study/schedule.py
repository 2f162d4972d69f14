"""The work that a comparison still has to do, and how long each piece should take."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, lru_cache
from typing import Any

import torch

from shiftproof.core.errors import InputError, warn
from shiftproof.core.text import duration
from shiftproof.data.spectrum import Spectrum
from shiftproof.evaluation.temperature import fit_temperature
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import Spec, parse_spec
from shiftproof.models import saved
from shiftproof.study import parents
from shiftproof.study.attempt import Attempt
from shiftproof.study.fitting import FitKey, fits_of
from shiftproof.study.folder import RunFolder, StudyFolder
from shiftproof.study.manifest import Manifest
from shiftproof.study.measuring import measure, model_facts
from shiftproof.study.pace import save_pace
from shiftproof.study.progress import Progress
from shiftproof.study.runs import RunError, Trained, train_run, try_out
from shiftproof.study.sets import Sets, logit_names
from shiftproof.study.setup import Setup
from shiftproof.study.sharpness import FORWARD_PASSES, measure_sharpness
from shiftproof.study.verdict.goals import TEST


class Schedule:
    """With folds, a run's seed is also the number of the fold that it is tested on."""

    def __init__(
        self,
        folder: StudyFolder,
        setup: Setup,
        sets: Sets,
        specs: Sequence[Spec],
        seeds: int,
        progress: Progress,
        sharpness: bool,
    ) -> None:
        self.folder, self.setup, self.sets, self.progress = folder, setup, sets, progress
        self.sharpness = sharpness
        # Seed by seed, so that a change in the machine's speed touches every method alike.
        runs = [(spec, seed) for seed in range(seeds) for spec in specs]
        self.pending = [run for run in runs if not folder.run(run[0].text, run[1]).is_finished]
        self.estimates = {spec: try_out(setup, spec) for spec in specs}
        self.training_seconds = self._share_out_training()
        self.seconds = self._estimate_measuring(runs)
        final = max(e.run_seconds for e in self.estimates.values()) if setup.folds else 0
        total = sum(self.training_seconds.values()) + sum(self.seconds.values())
        total += final * bool(self.pending)
        done = len(runs) - len(self.pending)
        progress.note(
            f"Study:  {', '.join(spec.text for spec in specs)}; {setup.repeat}s: {seeds}; "
            + (f"{done} of {len(runs)} runs are finished already; " if done else "")
            + f"expect about {duration(total)}"
        )
        progress.expect(total)

    def train(self, earlier_failures: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Train the pending runs, and return the study's failed ones. No failure stops the rest."""
        retried = {(spec.text, seed) for spec, seed in self.pending}
        failures = [old for old in earlier_failures if (old["method"], old["seed"]) not in retried]
        setup_for = lru_cache(maxsize=1)(self.setup.for_seed)
        for position, (spec, seed) in enumerate(self.pending, start=1):
            setup = setup_for(seed)
            try:
                self._train(setup, spec, seed, self.folder.run(spec.text, seed))
            except RunError as error:
                self.progress.note(f"{spec.text}, {setup.repeat} {seed} failed: {error}")
                failures.append({"method": spec.text, "seed": seed, "cause": str(error)})
            needed = {key for later in self.pending[position:] for key in fits_of(*later)}
            for key in [key for key in setup.shared if isinstance(key, FitKey)]:
                if key not in needed:
                    del setup.shared[key]
        return failures

    def measure(self, study: Manifest) -> None:
        runs = self.folder.all_finished_runs(study)
        if not runs:
            raise InputError(
                f"Every run failed: {study['failed_runs'][0]['cause']}. No report was written."
            )
        setup, folder, seconds = self.setup, self.folder, self.seconds
        how: dict[str, Any] = {
            "device": setup.hardware.device,
            "builder": setup.blueprint.builder,
            "progress": self.progress,
        }

        @cache
        def spectrum() -> Spectrum:
            return Attempt(setup, parse_spec(BASELINE), 0, trial=True).run.spectrum()

        measure(folder, runs, self.sets, seconds=seconds["sets"], spectrum=spectrum, **how)
        parents.measure_parents(folder, runs, self.sets, seconds=seconds["parents"], **how)
        for run in runs if self.sharpness else ():
            images, share = setup.for_seed(run.seed).splits.train, seconds["sharpness"] / len(runs)
            measure_sharpness([run], images, "training", seconds=share, **how)

    def train_final(self, method: str) -> None:
        """After folds, train `method` once more. Its temperature comes from the folds' tests."""
        final, spec = self.folder.final(method), parse_spec(method)
        if final.is_finished:
            return
        setup = self.setup.for_final_model(keep_validation=spec.needs_validation)
        estimate = self.estimates.get(spec) or try_out(setup, spec)
        runs, test = self.folder.finished_runs(method), self.sets.images[TEST]
        assert test.labels is not None
        logits = torch.cat([run.read_logits(TEST) for run in runs], dim=1)
        labels = torch.cat([test.labels[test.rows_of(run.seed)] for run in runs])
        seconds, temperature = estimate.run_seconds, fit_temperature(logits, labels)
        try:
            trained = train_run(setup, spec, 0, self.progress, seconds, temperature=temperature)
        except RunError as error:
            warn(f"The final model of {method} could not be trained: {error}.")
            return
        _warn_if_unmet(trained)
        final.clear()
        saved.save(trained.model, final.model, trained.provenance)
        thresholds = asdict(replace(trained.model.thresholds, familiar=()))
        images = len(setup.splits.train)
        final.write_record({"method": method, "images": images, "thresholds": thresholds})

    def _train(self, setup: Setup, spec: Spec, seed: int, run: RunFolder) -> None:
        if run.is_finished:  # By another command, just before this one took the lock.
            return
        trained = train_run(setup, spec, seed, self.progress, self.training_seconds[spec, seed])
        _warn_if_unmet(trained)
        run.clear()
        saved.save(trained.model, run.model, trained.provenance)
        shipped = saved.load(run.model, setup.blueprint.builder).place(setup.hardware.device)
        record = trained.record | model_facts(run, shipped, setup.splits.train.images)
        if trained.pace:
            error, fold = 1 - record["validation"]["accuracy"], seed if setup.folds else None
            save_pace(self.folder, run, trained.pace, shipped, setup.splits.train, error, fold)
        if trained.parents and spec.merging:
            digests = parents.save_parents(self.folder, trained.parents)
            record["parents"] = {"alpha": spec.merging.share(), "weights": digests}
        run.write_record(record)

    def _share_out_training(self) -> dict[tuple[Spec, int], float]:
        """Each pending run's time. Shared work counts for the first run that needs it."""
        seconds, fits, heads = {}, set[FitKey](), set[int]()
        for spec, seed in self.pending:
            estimate, own = self.estimates[spec], set(fits_of(spec, seed))
            fold = seed if self.setup.folds else 0
            seconds[spec, seed] = (
                estimate.fit_seconds * len(own - fits) + estimate.calibration_seconds
            )
            if estimate.head_seconds and fold not in heads:
                seconds[spec, seed] += estimate.head_seconds
                heads.add(fold)
            fits |= own
        return seconds

    def _estimate_measuring(self, runs: Sequence[tuple[Spec, int]]) -> dict[str, float]:
        last = logit_names(self.sets.images, self.sets.corruptions)[-1]
        samples = sum(parents.sample_sizes(self.sets, self.setup.hardware.device).values())
        seconds = dict.fromkeys(("sets", "parents", "sharpness"), 0.0)
        for spec, seed in runs:
            run = self.folder.run(spec.text, seed)
            per_image = self.estimates[spec].seconds_per_image
            if not run.has_logits(last):
                seconds["sets"] += per_image * self.sets.count_images(seed)
            if spec.has_two_parents and not run.read_note(parents.NOTE):
                seconds["parents"] += per_image * samples * (len(parents.ALPHAS) - 2)
            if self.sharpness and not run.read_note("sharpness"):
                seconds["sharpness"] += FORWARD_PASSES * per_image / spec.networks
        return seconds


def _warn_if_unmet(trained: Trained) -> None:
    if trained.unmet:
        warn(f"{trained.unmet}. That model has the usual thresholds instead.")
