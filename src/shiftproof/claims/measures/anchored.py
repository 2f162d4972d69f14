"""Saved anchored models, with other references or another use of them than they ship with."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from shiftproof.claims.measures.corrupted import Corrupted
from shiftproof.claims.measures.measure import Answers, Measure, answers
from shiftproof.claims.measures.other_data import auroc_of
from shiftproof.claims.study import Finished
from shiftproof.core.set_names import TEST
from shiftproof.data.pixels import Pixels
from shiftproof.evaluation.logits import compute_logits, in_batches
from shiftproof.fitting.learner import Learner
from shiftproof.methods.spec import parse_spec
from shiftproof.models.anchoring.network import AnchoredNetwork, Prediction
from shiftproof.models.classifier import Classifier
from shiftproof.study.storage.folder import RunFolder

Store = Literal["real", "synthetic"]


def protocol(title: str, predict: Literal["mean", "nearest"]) -> Measure:
    def logits(network: AnchoredNetwork, inputs: Tensor) -> Tensor:
        network.prediction = Prediction(predict=predict)
        return network(inputs)

    return _accuracy(title, f"predict-{predict}", logits)


def corrupted_with_real(suite: Corrupted) -> Measure:
    return suite.accuracy(
        "Corrupted, real", ("real", lambda study, run: _model(study, run, "real"))
    )


def spread_auroc(title: str, data: str, store: Store | None = None) -> Measure:
    def scores(study: Finished, run: RunFolder, images: Pixels) -> Tensor:
        model = _model(study, run, store)
        return in_batches(model, images, lambda x: {"u": model.reference_spread(x)})["u"]

    return _if_anchored(auroc_of(title, data, f"spread-{store}", scores))


def amp_auroc(title: str, data: str) -> Measure:
    """The mean logits are shrunk by the spread, and then scored by their distance from uniform.

    This is the score of the code at LLNL/AMP.
    """

    def scores(study: Finished, run: RunFolder, images: Pixels) -> Tensor:
        model = _model(study, run, None)
        _network(model).prediction = Prediction(predict="mean", rescale=True)
        return compute_logits(model, images)[0].double().log_softmax(dim=1).mean(dim=1)

    return _if_anchored(auroc_of(title, data, "amp", scores))


def _mismatched(network: AnchoredNetwork, inputs: Tensor) -> Tensor:
    """[r′, x − r]: only a network that ignores its reference is unharmed."""
    subtracted, shown = network.references[:2]
    return network(torch.cat([shown.expand_as(inputs), inputs - subtracted], dim=1))


def _accuracy(
    title: str,
    name: str,
    logits: Callable[[AnchoredNetwork, Tensor], Tensor],
    store: Store | None = None,
) -> Measure:
    def read(study: Finished, run: RunFolder) -> Answers:
        test = study.runner.sets.images[TEST]

        def compute() -> dict[str, Tensor]:
            model = _model(study, run, store)

            def guess(images: Tensor) -> dict[str, Tensor]:
                return {"class": logits(_network(model), model.network_inputs(images)).argmax(1)}

            return {"correct": in_batches(model, test.images, guess)["class"] == test.known_labels}

        return answers(TEST, test, study.kept(run, name, compute)["correct"])

    return _if_anchored(Measure(title, read))


def _if_anchored(measure: Measure) -> Measure:
    def read(study: Finished, run: RunFolder) -> float | Answers | None:
        is_anchored = "anchor" in parse_spec(study.record(run)["method"]).settings
        return measure.read(study, run) if is_anchored else None

    return Measure(measure.title, read, needs=measure.needs)


def _model(study: Finished, run: RunFolder, store: Store | None) -> Classifier:
    """With the references that training would have kept under that `store`, or else its own."""
    model = study.model(run, folded=False)
    if store:
        spec = parse_spec(f"anchor:store={store}")
        untrained = Learner.of(study.runner.context, spec, run.seed, dry_run=True).model
        _network(model).references.copy_(_network(untrained).references)
    return model


def _network(model: Classifier) -> AnchoredNetwork:
    network = model.members[0]
    assert isinstance(network, AnchoredNetwork)
    return network


CLEAN_WITH_REAL = _accuracy("Clean, real", "clean-real", AnchoredNetwork.__call__, "real")
MISMATCHED = _accuracy("Mismatched reference", "mismatched", _mismatched, "real")
