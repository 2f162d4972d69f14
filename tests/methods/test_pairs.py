"""Every pair of methods trains, or is refused with its reason before any training."""

import re
from itertools import combinations, product

import pytest
import torch
import toys

from shiftproof import InputError
from shiftproof.core.progress import Progress
from shiftproof.core.seeds import global_seed
from shiftproof.data.sources import open_data
from shiftproof.fitting.context import prepare
from shiftproof.fitting.dry_run import dry_run
from shiftproof.fitting.learner import Learner
from shiftproof.fitting.options import TrainingOptions
from shiftproof.fitting.run import train_run
from shiftproof.methods.catalogue import METHODS
from shiftproof.methods.spec import parse_spec

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")

QUIET = Progress(visible=False)
ENSEMBLES = ("ensemble", "forde", "repulsive")
BY_GROUP = ("eiil", "groupdro", "irm")
AVERAGING = ("wise", "bang", "soup")
REASONS = {
    "each is an ensemble of its own": combinations(ENSEMBLES, 2),
    "each replaces the objective": [
        *combinations(BY_GROUP, 2),
        *product(BY_GROUP, ("forde", "repulsive")),
    ],
    "belongs to no one group": product(BY_GROUP, ("mixup", "cutmix")),
    "does not go with mixup. Set bang:mixup=0": product(BY_GROUP, ["bang"]),
    "bang has it already": product(["bang"], ("mixup", "smooth")),
    "anchor must train the first layer": [("norms", "anchor")],
    "the warm-up trains every layer": product(["norms"], ("useful", "jtt", "eiil")),
    "each averages weights": combinations(AVERAGING, 2),
    "probe fine-tunes nothing": product(["probe"], METHODS.keys() - {"erm", "probe"}),
}
REFUSED = {frozenset(pair): reason for reason, pairs in REASONS.items() for pair in pairs}
PAIRS = ["+".join(pair) for pair in combinations(METHODS, 2) if frozenset(pair) not in REFUSED]
WITH_ERM = [pair for pair in PAIRS if "erm" in pair.split("+")]


def same_cnn(classes):
    with global_seed(0):
        return toys.tiny_cnn(classes)


@pytest.fixture(scope="module")
def contexts(tmp_path_factory):
    """By whether the network counts as pretrained."""
    data = open_data(toys.write_grouped(tmp_path_factory.mktemp("pairs") / "data.npz", 100))
    quick = {"size": 8, "epochs": 2, "lr": 0.01, "device": "cpu", "precision": "float32"}
    return {
        pretrained: prepare(
            data, TrainingOptions(model=model, pretrained=pretrained, **quick), QUIET
        )
        for pretrained, model in ((False, toys.tiny_cnn), (True, same_cnn))
    }


@pytest.mark.parametrize("text", toys.slow_except([*PAIRS, "groupdro+bang:mixup=0"], *WITH_ERM))
def test_a_pair_trains(contexts, text):
    spec = parse_spec(re.sub("ensemble|forde|repulsive|soup", r"\g<0>:members=2", text))
    context = contexts[spec.merging is not None or "norms" in text]
    start = Learner.of(context, spec, 0, dry_run=True).model.members.state_dict()
    trained = train_run(context, spec, 0, QUIET, 0)
    end = trained.model.members.state_dict()
    assert all(tensor.isfinite().all() for tensor in end.values())
    assert end.keys() == start.keys()
    only_head = text == "erm+probe"
    assert (trained.record["steps"] == 0) == only_head
    for key in (key for key in end if key.endswith("weight")):
        stays = only_head and not key.endswith("5.weight")
        stays |= "norms" in text and key.endswith(".0.weight")
        assert torch.equal(start[key], end[key]) == stays, key


@pytest.mark.parametrize("text", sorted("+".join(sorted(pair)) for pair in REFUSED))
def test_a_pair_is_refused_with_its_reason(contexts, text):
    with pytest.raises(InputError, match=REFUSED[frozenset(text.split("+"))]):
        dry_run(contexts[True], parse_spec(text))
