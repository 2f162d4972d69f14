"""The field's figure for a model that the user already has. Nothing is trained."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from shiftproof.core.progress import Progress
from shiftproof.evaluation.calibration import warn_at_chance
from shiftproof.evaluation.familiar import warn_if_familiar
from shiftproof.features.extractor import Extractor
from shiftproof.field.folder import FieldFolder
from shiftproof.field.images.sample import MOST_SAMPLED, FieldImages, FieldListing
from shiftproof.field.labelling.asking import ask_for_labels
from shiftproof.field.labelling.labels import keep_labels
from shiftproof.field.options import FieldOptions
from shiftproof.field.results import document, gallery
from shiftproof.field.results.gallery import Album
from shiftproof.jobs.results import Results, setup_of
from shiftproof.models.abstention import Assessment
from shiftproof.models.classifier import Classifier
from shiftproof.models.loading import LoadedModel


class _Outputs(nn.Module):
    """A model's log-probabilities and then its anomaly score, as one row for each image."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        said = self.model.assess(images)
        return torch.cat([said.log_probabilities, said.anomaly[:, None]], dim=1)


@contextmanager
def audited(
    loaded: LoadedModel,
    options: FieldOptions,
    folder: FieldFolder,
    progress: Progress,
    words: Sequence[str],
    skip_bad: bool,
) -> Iterator[Results]:
    """Hold the folder, and give the results to publish. `words` are the command's other ones."""
    listing = FieldListing.open(options, folder.path, loaded.model.classes, ())
    typed = vars(options) | {"skip_bad": skip_bad}
    commands = document.commands(["evaluate", loaded.name, *words], typed, folder.path)
    with folder.opened("field-evaluation"):
        yield _measured(loaded, listing, folder, progress, commands, skip_bad)


def _measured(
    loaded: LoadedModel,
    listing: FieldListing,
    folder: FieldFolder,
    progress: Progress,
    commands: tuple[str, str],
    skip_bad: bool,
) -> Results:
    model = loaded.model
    keep_labels(folder.path, listing.labels)
    field = listing.read(MOST_SAMPLED, model.preprocessing.geometry, progress, skip_bad)
    field.answers.warn_of_bias()
    warn_if_familiar(loaded.name, model, {"field": field.images.subset(field.answers.random)})
    ask_for_labels(folder.path, field, None)

    said, album = _assess(loaded, field, progress), Album(folder.path, listing.source, field.images)
    guesses = said.log_probabilities.argmax(dim=1)
    rows = field.answers.codes >= 0
    warn_at_chance(loaded.name, model, {"field": (guesses[rows], field.answers.codes[rows])})
    by_class = gallery.by_class(model.classes, None, album, field.answers.distinct, guesses)
    return document.assemble(
        "field-evaluation",
        model,
        place=loaded.name,
        summary=f"This is {loaded.name} as it stands, with {len(model.classes):,} classes.",
        setup=setup_of(model, loaded.provenance) | {"field": listing.source.origin},
        commands=commands,
        field=document.field_results(field, album, said, worth=1) | {"gallery": by_class},
    )


def _assess(loaded: LoadedModel, field: FieldImages, progress: Progress) -> Assessment:
    """Through the cache, so that a run with more labels reads no image again."""
    model, images = loaded.model, field.images.images
    _, height, width = model.input_shape
    setting = repr((loaded.fingerprint(), model.preprocessing))
    extractor = Extractor(
        _Outputs(model).eval(), model.device, torch.float32, height * width, setting
    )
    with progress.task("Classifying the field images", extractor.unread(images)) as advance:
        outputs = extractor.features(images, advance)[:]
    return model.thresholds.assess(outputs[:, :-1], outputs[:, -1])
