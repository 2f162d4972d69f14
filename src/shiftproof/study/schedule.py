"""The work that a comparison still has to do, and how long each piece should take."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from shiftproof.core.errors import InputError
from shiftproof.core.text import duration
from shiftproof.methods.catalogue import BASELINE
from shiftproof.methods.spec import Spec, parse_spec
from shiftproof.models import saved
from shiftproof.study.attempt import Attempt
from shiftproof.study.folder import RunFolder, StudyFolder
from shiftproof.study.manifest import Manifest
from shiftproof.study.measuring import measure, model_facts
from shiftproof.study.pace import save_pace
from shiftproof.study.progress import Progress
from shiftproof.study.runs import RunError, train_run, try_out
from shiftproof.study.sets import Sets, logit_names
from shiftproof.study.setup import Setup
from shiftproof.study.sharpness import FORWARD_PASSES, measure_sharpness


class Schedule:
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
        # Seed by seed, so that a change in the machine's speed touches every method alike.
        runs = [(spec, seed) for seed in range(seeds) for spec in specs]
        self.pending = [run for run in runs if not folder.run(run[0].text, run[1]).is_finished]
        self.estimates = {spec: try_out(setup, spec) for spec in specs}

        last = logit_names(sets.images, sets.corruptions)[-1]
        unmeasured = [
            spec for spec, seed in runs if not folder.run(spec.text, seed).has_logits(last)
        ]
        per_image = sum(self.estimates[spec].seconds_per_image for spec in unmeasured)
        self.measuring_seconds = per_image * sets.count_images()
        training_seconds = sum(self.estimates[spec].run_seconds for spec, _ in self.pending)
        self.sharpness = sharpness
        self.sharpness_seconds = (
            sharpness
            * FORWARD_PASSES
            * sum(
                self.estimates[spec].seconds_per_image / spec.networks
                for spec, seed in runs
                if not folder.run(spec.text, seed).read_note("sharpness")
            )
        )
        total = training_seconds + self.measuring_seconds + self.sharpness_seconds
        done = len(runs) - len(self.pending)
        progress.note(
            f"Study:  {', '.join(spec.text for spec in specs)}; seeds: {seeds}; "
            + (f"{done} of {len(runs)} runs are finished already; " if done else "")
            + f"expect about {duration(total)}"
        )
        progress.expect(total)

    def train(self, earlier_failures: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Train the pending runs, and return the study's failed ones. No failure stops the rest."""
        retried = {(spec.text, seed) for spec, seed in self.pending}
        failures = [old for old in earlier_failures if (old["method"], old["seed"]) not in retried]
        for spec, seed in self.pending:
            try:
                self._train(spec, seed, self.folder.run(spec.text, seed))
            except RunError as error:
                self.progress.note(f"{spec.text}, seed {seed} failed: {error}")
                failures.append({"method": spec.text, "seed": seed, "cause": str(error)})
        return failures

    def measure(self, study: Manifest) -> None:
        runs = self.folder.all_finished_runs(study)
        if not runs:
            raise InputError(
                f"Every run failed: {study['failed_runs'][0]['cause']}. No report was written."
            )
        measure(
            self.folder,
            runs,
            self.sets,
            device=self.setup.hardware.device,
            builder=self.setup.blueprint.builder,
            progress=self.progress,
            seconds=self.measuring_seconds,
            spectrum=cache(lambda: Attempt(self.setup, parse_spec(BASELINE), 0).run.spectrum()),
        )
        if self.sharpness:
            measure_sharpness(
                runs,
                self.setup.splits.train,
                "training",
                device=self.setup.hardware.device,
                builder=self.setup.blueprint.builder,
                progress=self.progress,
                seconds=self.sharpness_seconds,
            )

    def _train(self, spec: Spec, seed: int, run: RunFolder) -> None:
        if run.is_finished:  # By another command, just before this one took the lock.
            return
        setup = self.setup
        trained = train_run(setup, spec, seed, self.progress, self.estimates[spec].run_seconds)
        run.clear()
        saved.save(trained.model, run.model, trained.provenance)
        shipped = saved.load(run.model, setup.blueprint.builder).place(setup.hardware.device)
        if trained.pace:
            error = 1 - trained.record["validation"]["accuracy"]
            save_pace(self.folder, run, trained.pace, shipped, setup.splits.train, error)
        run.write_record(trained.record | model_facts(run, shipped, setup.splits.train.images))
