"""`auto`, from top to bottom."""

from pathlib import Path

from shiftproof.core.errors import InputError
from shiftproof.core.progress import Progress
from shiftproof.data.sources import Data
from shiftproof.field.job import FieldJob
from shiftproof.field.labelling.page import PAGE
from shiftproof.field.options import AutoOptions
from shiftproof.jobs.results import Results


def run_auto(
    data: Data | None,
    options: AutoOptions,
    out: Path,
    progress: Progress,
    remark: str | None = None,
) -> Results:
    """`remark` opens the report."""
    with FieldJob.opened(data, options, out, progress) as job:
        job.read()  # images/, members/
        if job.inputs.listing and not job.listing.ledger.labels():
            job.ask()  # labelling/
            progress.note(f"You can start labelling now, in {out / PAGE}.")
        if job.wants_training():
            job.save(remark, interim=True)  # A run that is stopped then leaves a model.
            job.train_members()  # members/
        unmet = job.solve().solution.unmet  # head/, solving/
        results = job.save(remark)  # results/, and the page in report/field/
    if unmet:
        raise InputError(
            f"{unmet}. The model in {job.folder.model} has the usual thresholds, and "
            f"{job.folder.report} shows what they give."
        )
    return results
