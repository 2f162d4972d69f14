"""The whole product, offline, on the part of Fashion-MNIST that ships with the package."""

from pathlib import Path
from typing import Any

from shiftproof.api.compare import compare
from shiftproof.api.public import public
from shiftproof.core import formats
from shiftproof.core.progress import Progress
from shiftproof.core.settings import StrPath
from shiftproof.data.demo import FOLDER
from shiftproof.field.auto import run_auto
from shiftproof.field.images import simulated
from shiftproof.field.options import AutoOptions
from shiftproof.study.storage.folder import StudyFolder

_CORRUPTED_IMAGES = 200
_REMARK = (
    "This field is simulated: it is clothing images with blur, low contrast and noise added. Its "
    "labels are simulated too: they are copied from the data set's own."
)


@public
def demo(
    *, out: StrPath = "shiftproof-demo", device: str | None = None, progress: bool = True
) -> dict[str, Any]:
    """Compare the default methods on nine kinds of clothing, then take the best to a field.

    The field and its labels are simulated. `out/field` holds what `auto` makes of them.

    Returns:
        The content of `results.json`: the comparison's, and the `field` of `auto`.
    """
    study = StudyFolder(Path(out))
    begun = study.read_manifest()  # It goes on with the settings that it began with.
    corruptions = begun and begun["setup"]["corruptions"]
    results = compare(
        FOLDER / "train.npz",
        test=FOLDER / "test.npz",
        anomaly={"bags": FOLDER / "bags.npz"},
        model="tiny-cnn",
        epochs=8,
        corrupted_images=corruptions["images"] if corruptions else _CORRUPTED_IMAGES,
        device=device,
        out=out,
        progress=progress,
    )
    backbone = study.path / results["recommendation"]["model"]
    results["field"] = _label_and_run_again(study.path, backbone, device, Progress(progress))[
        "field"
    ]
    formats.write_json(study.results, results)
    return results


def _label_and_run_again(
    folder: Path, backbone: Path, device: str | None, progress: Progress
) -> dict[str, Any]:
    images, labels, out = folder / "field-images", folder / "simulated-labels.csv", folder / "field"
    truth = simulated.write_field(images)

    def run(given: Path | None) -> dict[str, Any]:
        options = AutoOptions(field=images, labels=given, model=backbone, device=device)
        return run_auto(FOLDER / "train.npz", options, out, progress, _REMARK)

    progress.note("\nNow `auto` takes the recommended network to a simulated field.")
    progress.note(run(None)["recommendation"]["reason"])
    progress.note(f"\nThe first {simulated.LABELS} rows of to-label.csv get simulated labels.")
    simulated.write_labels(out / "to-label.csv", truth, labels)
    return run(labels)
