"""The keys that every `results.json` has."""

from collections.abc import Mapping, Sequence
from typing import Any

from shiftproof.models.classifier import Classifier
from shiftproof.models.saved import versions

FORMAT = 1
Results = dict[str, Any]


def new_results(
    kind: str, classes: Sequence[str], setup: Mapping[str, Any], command: str
) -> Results:
    """Those that a job has nothing for stay empty."""
    return {
        "format": FORMAT,
        "kind": kind,
        "versions": versions(),
        "classes": list(classes),
        "setup": dict(setup),
        "command": command,
        **dict.fromkeys(("verdict", "recommendation", "corruption_pictures", "pace")),
        **{key: [] for key in ("methods", "runs", "missing_controls", "failed_runs")},
        **{key: [] for key in ("alarms", "warnings")},
    }


def setup_of(model: Classifier, provenance: Mapping[str, Any]) -> dict[str, Any]:
    """The `setup` for one finished model."""
    return {
        "model": model.architecture.name,
        "pretrained": provenance.get("pretrained", False),
        **dict(zip(("channels", "height", "width"), model.input_shape, strict=True)),
        "device": model.device.type,
        "recipe": provenance.get("recipe"),
        **dict.fromkeys(("data", "precision", "splits", "corruptions", "alteration")),
    }
