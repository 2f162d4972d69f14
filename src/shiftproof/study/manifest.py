"""`study.json`: what a study is, and whether a new command continues it or would spoil it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Literal

from shiftproof.core.errors import InputError
from shiftproof.evaluation.figures import ANOMALY_SCORE
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import Spec
from shiftproof.models.saved import versions
from shiftproof.study.folder import StudyFolder
from shiftproof.study.sets import CORRUPTED, Sets
from shiftproof.study.verdict import Criteria

Manifest = dict[str, Any]


def new_manifest(
    *,
    kind: Literal["comparison", "evaluation"],
    command: Sequence[str],
    classes: Sequence[str],
    setup: Mapping[str, Any],
    settings: Mapping[str, Any],
    inputs: Mapping[str, str],
    sets: Sets,
    methods: Sequence[Mapping[str, Any]],
    criteria: Criteria,
) -> Manifest:
    """`settings`, and the fingerprints in `inputs`, must stay as they are for runs to compare."""
    fingerprints = {name: images.fingerprint() for name, images in sets.images.items()}
    if sets.corruptions:
        fingerprints[CORRUPTED] += f"/{sets.corruptions['mode']}"
    return {
        "kind": kind,
        "command": list(command),
        "versions": versions(),
        "classes": list(classes),
        "setup": {**setup, "corruptions": sets.corruptions, "anomaly_score": ANOMALY_SCORE},
        "settings": dict(settings),
        "inputs": dict(inputs),
        "sets": fingerprints,
        "methods": list(methods),
        "criteria": asdict(criteria),
        "warnings": [],
        "failed_runs": [],
    }


def method_entry(spec: Spec, default_epochs: int) -> dict[str, Any]:
    control = control_for(spec, default_epochs)
    return {
        "method": spec.text,
        "summary": spec.summary,
        "settings": spec.settings,
        "control": control and control.text,
    }


def continued(folder: StudyFolder, new: Manifest) -> Manifest:
    """`new`, with the methods that the folder already holds. Methods and sets may be added."""
    old = folder.read_manifest()
    if old is None or not folder.all_finished_runs(old):  # Without a run, nothing can be lost.
        return new
    if differences := _differences(old, new):
        raise InputError(
            f"{folder.path}: holds a study with other settings or data: {'; '.join(differences)}. "
            "Choose another --out, or repeat its settings to extend it."
        )
    asked = {entry["method"]: entry for entry in new["methods"]}
    kept = {
        entry["method"]: entry
        for entry in old["methods"]
        if entry["method"] in asked or folder.finished_runs(entry["method"])
    }
    return new | {"methods": list((kept | asked).values())}


@contextmanager
def opened(folder: StudyFolder, new: Manifest, sets: Sets) -> Iterator[Manifest]:
    """Lock the folder, and start or continue the study in it."""
    with folder.locked():
        manifest = continued(folder, new)
        folder.write_manifest(manifest)
        for name, truth in sets.truths.items():
            folder.write_truth(name, truth, sets.images[name].names)
        yield manifest


def _differences(old: Manifest, new: Manifest) -> list[str]:
    if old["kind"] != new["kind"]:
        return [f"it is of the kind {old['kind']!r}"]
    settings = [
        f"{key} is {before} there, and {new['settings'].get(key)} here"
        for key, before in old["settings"].items()
        if new["settings"].get(key) != before
    ]
    if settings:  # Another size changes every fingerprint too, which would only add noise.
        return settings
    return [
        f"{name!r} {'differs' if name in new[part] else 'is there, and is not given here'}"
        for part in ("inputs", "sets")
        for name, fingerprint in old[part].items()
        if new[part].get(name) != fingerprint
    ]
