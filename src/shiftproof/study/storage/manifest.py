"""`study.json`: what a study is, and whether a new command continues it or would spoil it."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Literal

from shiftproof.core import formats, out_folder
from shiftproof.core.errors import InputError
from shiftproof.core.set_names import CORRUPTED, corruption_levels
from shiftproof.core.version import __version__
from shiftproof.jobs.folder import Manifest, differences_between
from shiftproof.methods.catalogue import METHODS
from shiftproof.methods.controls import control_for
from shiftproof.methods.spec import Spec
from shiftproof.models.saved import versions
from shiftproof.study.prepare.backbones import PreparedBackbone
from shiftproof.study.prepare.eval_sets import Sets
from shiftproof.study.storage.folder import StudyFolder
from shiftproof.verdict import Criteria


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
    return {
        "kind": kind,
        "command": list(command),
        "versions": versions(),
        "classes": list(classes),
        "setup": {**setup, "corruptions": sets.corruptions},
        "settings": dict(settings),
        "inputs": dict(inputs),
        "sets": fingerprints_of(sets),
        "unlabelled": [name for name in sets.images if name not in sets.labelled],
        "left_out": dict(sets.left_out),
        "methods": list(methods),
        "criteria": asdict(criteria),
        "warnings": [],
        "failed_runs": [],
    }


def of_comparison(
    backbones: Sequence[PreparedBackbone], command: Sequence[str], criteria: Criteria
) -> Manifest:
    """The first backbone's settings and fingerprints are the study's. Later ones have their own."""
    first, *later = (
        new_manifest(
            kind="comparison",
            command=command,
            classes=each.context.factory.classes,
            setup=each.context.describe(),
            settings=each.context.settings(),
            inputs=each.context.fingerprints(),
            sets=each.sets,
            methods=[method_entry(spec, each.context.recipe.epochs) for spec in each.specs],
            criteria=criteria,
        )
        for each in backbones
    )
    first["training_counts"] = backbones[0].context.splits.train.known_labels.bincount().tolist()
    for own in later:
        first["methods"] += own["methods"]
        kept = {key: own[key] for key in ("kind", "setup", "settings", "inputs", "sets")}
        first.setdefault("backbones", {})[own["setup"]["model"]] = kept
    return first


def begun_in(folder: StudyFolder) -> dict[str | None, Mapping[str, Any]]:
    """By tag, the settings of each backbone that the folder holds work of."""
    old = folder.read_manifest()
    with formats.expecting_our_format(folder.manifest):
        if old is None or not folder.holds_results(old):
            return {}
        parts = {None: old, **old.get("backbones", {})}
        return {tag: own["settings"] for tag, own in parts.items()}


def fingerprints_of(sets: Sets) -> dict[str, str]:
    fingerprints = {name: images.fingerprint() for name, images in sets.images.items()}
    if sets.corruptions:
        kinds = [sets.corruptions["mode"], corruption_levels(sets.corruptions)]
        fingerprints[CORRUPTED] += "/" + hashlib.sha256(json.dumps(kinds).encode()).hexdigest()[:16]
    return fingerprints


def method_entry(spec: Spec, default_epochs: int) -> dict[str, Any]:
    control = control_for(spec, default_epochs)
    return {
        "method": spec.text,
        "summary": spec.summary,
        "settings": spec.settings
        | {"epochs": spec.epochs, "lr": spec.lr}
        | ({"blocks": spec.blocks} if spec.blocks else {}),
        "control": control and control.text,
    } | ({} if spec.backbone is None else {"backbone": spec.backbone})


def continued(folder: StudyFolder, new: Manifest) -> Manifest:
    """`new`, with what the folder holds. Methods, seeds, sets and backbones may be added."""
    old = folder.read_manifest()
    with formats.expecting_our_format(folder.manifest):
        if old is None or not folder.holds_results(old):  # Then nothing can be lost.
            return new
        asked = {entry["method"]: entry for entry in new["methods"]}
        kept = {
            entry["method"]: entry
            for entry in old["methods"]
            if entry["method"] in asked or folder.finished_runs(entry["method"])
        }
        if differences := (
            differences_between(old, new)
            or _backbone_differences(folder, old, new)
            or _method_differences(kept, asked)
        ):
            if new["left_out"] and "left_out" not in old:
                differences.append("it was measured on copies of training images")
            if (release := old["versions"]["shiftproof"]) != __version__:
                differences.append(f"it has the defaults of shiftproof {release}")
            raise InputError(
                f"{folder.path}: holds a study with other settings or data: "
                f"{'; '.join(differences)}. Choose another --out, or repeat its settings to "
                "extend it."
            )
        if "backbones" in old:  # Also those that left only checkpoints, and may come back.
            new = new | {"backbones": old["backbones"] | new.get("backbones", {})}
        return new | {
            "methods": list((kept | asked).values()),
            "failed_runs": [run for run in old["failed_runs"] if run["method"] in kept],
            "warnings": list(dict.fromkeys(old["warnings"] + new["warnings"])),
        }


@contextmanager
def opened(folder: StudyFolder, new: Manifest, sets: Sets) -> Iterator[Manifest]:
    """Lock the folder, and start or continue the study in it."""
    with out_folder.locked(folder.path):
        manifest = continued(folder, new)
        folder.write_manifest(manifest)
        for name, truth in sets.independent_truths().items():
            folder.write_truth(name, truth, sets.images[name].names)
        yield manifest


def keep_failures(
    manifest: Manifest, tried: Sequence[tuple[Spec, int]], failures: Sequence[Mapping[str, Any]]
) -> None:
    """The `failures` among the runs `tried` replace what was known of those runs."""
    again = {(spec.text, seed) for spec, seed in tried}
    earlier = [old for old in manifest["failed_runs"] if (old["method"], old["seed"]) not in again]
    manifest["failed_runs"] = [*earlier, *failures]


def keep_warnings(folder: StudyFolder, manifest: Manifest, warnings: Sequence[str]) -> None:
    manifest["warnings"] = list(dict.fromkeys([*manifest["warnings"], *warnings]))
    folder.write_manifest(manifest)


def _backbone_differences(folder: StudyFolder, old: Manifest, new: Manifest) -> list[str]:
    differences = []
    for tag, before in old.get("backbones", {}).items():
        if now := new.get("backbones", {}).get(tag):
            differences += [f"for {tag}, {each}" for each in differences_between(before, now)]
        elif folder.runs_on(tag, old):
            differences.append(f"--model {tag} is there, and is not given here")
    return differences


def _method_differences(kept: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """One text must mean one method, or its runs would be pooled or split wrongly."""
    differences = []
    for (old_text, old), (text, new) in itertools.product(kept.items(), asked.items()):
        if old.get("backbone") != new.get("backbone"):
            continue
        same_method = _with_later_settings(old) == _with_later_settings(new)
        if old_text == text and not same_method:
            differences.append(f"{text} had other defaults when it ran there")
        elif old_text != text and same_method:
            differences.append(f"{text} is called {old_text} there")
    return differences


def _with_later_settings(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that a later release gives a method does by default what was done without it."""
    return {
        name: asdict(METHODS[name]()) | own if name in METHODS else own
        for name, own in entry.get("settings", {}).items()
    }
