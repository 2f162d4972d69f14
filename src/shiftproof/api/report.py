"""Make a study's results and report again."""

from pathlib import Path
from typing import Any

from shiftproof.api.public import public
from shiftproof.core import formats, out_folder
from shiftproof.core.errors import InputError
from shiftproof.core.set_names import logit_names
from shiftproof.core.settings import StrPath
from shiftproof.field.folder import FieldFolder
from shiftproof.study.results import assemble
from shiftproof.study.storage.folder import StudyFolder
from shiftproof.verdict import Criteria


@public
def write_report(
    study: StrPath,
    *,
    goal: str | None = None,
    max_clean_loss: float | None = None,
    max_cost: float | None = None,
) -> dict[str, Any]:
    """Judge the study in the folder `study` again from its saved logits, and write its report.

    Nothing is trained. An option that is None keeps the value that the study was run with.

    Returns:
        The content of `results.json`.
    """
    folder = StudyFolder(Path(study))
    options = {"goal": goal, "max_clean_loss": max_clean_loss, "max_cost": max_cost}
    changes = {name: value for name, value in options.items() if value is not None}
    if (field_job := FieldFolder(folder.path)).manifest.is_file():
        return _of_the_field(field_job, changes)
    if not folder.results.is_file() and not folder.manifest.is_file():
        raise InputError(
            f"{folder.path}: holds no study. Give the --out folder of auto, compare or evaluate."
        )
    with out_folder.locked(folder.path), formats.expecting_our_format(folder.path):
        manifest = folder.read_manifest() if folder.manifest.is_file() else None
        if manifest is None or not _has_all_logits(folder, manifest):
            return _from_results_alone(folder, changes)
        if changes and manifest["kind"] == "evaluation":
            raise InputError(
                f"{folder.path}: measures one model, so there is nothing to choose between. "
                "Drop --goal, --max-clean-loss and --max-cost."
            )
        return assemble.publish(folder, manifest, Criteria(**manifest["criteria"] | changes))


def _of_the_field(folder: FieldFolder, changes: dict[str, Any]) -> dict[str, Any]:
    if changes:
        raise InputError(
            f"{folder.path}: is about one model, so there is nothing to choose between. "
            "Drop --goal, --max-clean-loss and --max-cost."
        )
    if not folder.results.is_file():
        raise InputError(f"{folder.path}: is not finished. Run the command that started it again.")
    with out_folder.locked(folder.path), formats.expecting_our_format(folder.results):
        return folder.write_report()


def _has_all_logits(folder: StudyFolder, manifest: dict[str, Any]) -> bool:
    runs = folder.all_finished_runs(manifest)
    names = logit_names(manifest["sets"], manifest["setup"]["corruptions"])
    return bool(runs) and all(run.has_logits(name) for run in runs for name in names)


def _from_results_alone(folder: StudyFolder, changes: dict[str, Any]) -> dict[str, Any]:
    if changes or not folder.results.is_file():
        raise InputError(
            f"{folder.path}: the study is not finished, or its logits were removed. "
            "Run the command that started it again; it goes on from its checkpoints."
        )
    content = folder.read_results()
    assemble.write_page(folder, content)
    return content
