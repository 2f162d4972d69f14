"""The field's figure for a model that the user already has. Nothing is trained."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from shiftproof.core.progress import Progress
from shiftproof.data.fingerprints import exactly_among
from shiftproof.data.mirroring import named_as_mirrored
from shiftproof.data.near_copies import near_copy_groups
from shiftproof.data.pixels import Pixels
from shiftproof.data.units import joined_units
from shiftproof.evaluation.calibration import warn_at_chance
from shiftproof.evaluation.evidence import Evidence
from shiftproof.evaluation.familiar import among
from shiftproof.evaluation.thresholds import Target
from shiftproof.features.extractor import Extractor
from shiftproof.field.folder import FieldFolder
from shiftproof.field.images.listing import FieldListing
from shiftproof.field.images.sample import MOST_SAMPLED, FieldImages
from shiftproof.field.labelling import asking
from shiftproof.field.options import FieldOptions
from shiftproof.field.results import document, drift, gallery, rates
from shiftproof.field.results.catching import decision_figures
from shiftproof.field.results.gallery import Album
from shiftproof.field.results.succession import REQUEST
from shiftproof.field.solving.decision import Aims
from shiftproof.jobs.results import Results, setup_of
from shiftproof.models.classifier import Classifier
from shiftproof.models.loading import LoadedModel


class _Outputs(nn.Module):
    """A model's log-probabilities, its anomaly score and any features, as a row for each image."""

    def __init__(self, model: Classifier, features: bool) -> None:
        super().__init__()
        self.model, self.features = model, features

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model.outputs(images, features=self.features)
        said, more = (
            self.model.assessment_of(outputs),
            [outputs["features"]] if self.features else [],
        )
        return torch.cat([said.log_probabilities, said.anomaly[:, None], *more], dim=1)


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
    listing = FieldListing.open(options, folder.path, loaded.model.classes)
    typed = vars(options) | {"skip_bad": skip_bad}
    commands = document.commands(["evaluate", loaded.name, *words], typed, folder.path)
    with folder.opened("field-evaluation"):
        listing.ledger.write()
        model, geometry = loaded.model, loaded.model.preprocessing.geometry
        listing.source = listing.source.shown_as(geometry)
        field = FieldImages.read(
            listing, listing.marks(), MOST_SAMPLED, geometry, progress, skip_bad
        )
        checked = drift.checked_field(model, loaded.provenance)
        # The images that gave `auto` its thresholds had no labels, and so can still measure it.
        known = model.seen if checked else model.seen | model.calibrated_on
        images = replace(field.images, classes=model.classes)
        copies = near_copy_groups(images.images, mirrors=not named_as_mirrored(model.classes))
        images = replace(images, units=joined_units(images.units, copies))
        field = replace(field, images=images, seen=among(known, images))
        asking.write_asks(folder.path, listing, asking.asks(field.marks, field.order), {})
        yield document.assemble(
            "field-evaluation",
            model,
            place=loaded.name,
            summary=f"This is {loaded.name} as it stands, with {len(model.classes):,} classes.",
            setup=setup_of(model, loaded.provenance) | {"field": listing.source.origin},
            commands=commands,
            field=_measured(
                loaded, field, checked, Album(folder.path, listing.source, images), progress
            ),
        )


def _measured(
    loaded: LoadedModel,
    field: FieldImages,
    checked: tuple[Tensor, Tensor] | None,
    album: Album,
    progress: Progress,
) -> Results:
    model, answers, images = loaded.model, field.answers, field.images.images
    outputs, count = _outputs(loaded, images, bool(checked), progress), len(model.classes)
    anomaly, features, found = outputs[:, count], outputs[:, count + 1 :], None
    if checked and model.bank:
        is_met = exactly_among(model.seen | model.calibrated_on, images)
        # An image that is among the references would be its own nearest neighbour.
        anomaly[is_met] = 1 - (features[is_met] @ model.bank.features.cpu().T).topk(2).values[:, 1]
        rows = Evidence.of(answers.units, seen=is_met, drawn=answers.order).independent
        if test := drift.drift(checked, (features[rows], drift.looks_of(images.subset(rows)))):
            found = {"differs": test.differs, "p_value": test.p_value, "in_what": test.in_what}
            found |= {"false_alarms": drift.FALSE_ALARMS, "compared": len(rows)}
            found["images"] = album.pictures(rows[test.oddest[: gallery.A_ROW * test.differs]])
    said = model.thresholds.assess(outputs[:, :count], anomaly)
    asked = loaded.provenance.get(REQUEST, {})
    aims = Aims.by_name(model.classes, asked.get("cost", {}), asked.get("recall", {}), Target())
    guesses, rows = said.log_probabilities.argmax(dim=1), answers.random.rows
    warn_at_chance(loaded.name, model, {"field": (guesses[rows], answers.blind[rows])})
    return (
        rates.field_figures(field, said, model.classes)
        | gallery.of_answers(album, said, answers, model, loaded.fingerprint())
        | {
            "gallery": gallery.by_class(model.classes, None, album, answers, guesses),
            "drift": found,
            "decision": decision_figures(
                aims, model.classes, said.log_probabilities, answers.blind, answers.random
            ),
        }
    )


def _outputs(loaded: LoadedModel, images: Pixels, features: bool, progress: Progress) -> Tensor:
    """Through the cache, so that a run with more labels reads no image again."""
    model = loaded.model
    _, height, width = model.input_shape
    setting = repr((loaded.fingerprint(), model.preprocessing))
    network = _Outputs(model, features).eval()
    extractor = Extractor(network, model.device, torch.float32, height * width, setting)
    with progress.task("Classifying the field images", extractor.unread(images)) as advance:
        return extractor.features(images, advance)[:]
