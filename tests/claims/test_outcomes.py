"""Given planted results, a claim holds when its paper's winner is ahead, and is reversed when not.

The winners are written here from the papers, apart from the claims' own checks.
"""

from dataclasses import astuple, dataclass, replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision

from shiftproof.api.reproduce import CLAIMS
from shiftproof.claims import forde_toy, multicolor, studies, table, useful_toy
from shiftproof.claims.checks import Cell, Reading, read
from shiftproof.claims.claim import ClaimContext
from shiftproof.claims.study import StudyConfig
from shiftproof.claims.useful_toy_model import Course
from shiftproof.core.progress import Progress
from shiftproof.verdict import GroundTruth


@dataclass(frozen=True)
class Part:
    """The leads of `first` over `second`, each a (method, measure), that decide a finding."""

    first: tuple
    second: tuple
    holding: tuple = (0.1,)
    reversing: tuple = (-0.1,)


def higher(measure, winner, loser):
    return Part((winner, measure), (loser, measure))


def lower(measure, winner, loser):
    return Part((winner, measure), (loser, measure), (-0.1,), (0.1,))


def within_a_point(first, second):
    return Part(first, second, (-0.009, 0.009), (-0.011, 0.011))


def loses_under(limit, first, second):
    return Part(first, second, (-0.9 * limit, 0.2), (-1.1 * limit,))


def above(limit, cell):
    return Part(cell, None, (limit + 0.01,), (limit - 0.01,))


def anchor_parts(scale):
    plain, unmasked, masked = "erm", "anchor:mask=0", "anchor:mask=0.25"
    rates = [f"anchor:mask={rate}" for rate in (0.1, 0.25, 0.5)]
    recipe = "trivialaugment+mixup+cutmix+smooth+ema"
    on_imagenet = (f"anchor:draw=batch+{recipe}", recipe)
    probes = ("Photos", "Other domains") if scale == "small" else ("From real", "From sketch")
    usual = masked if scale == "small" else "anchor"
    return {
        "anchor-uncertainty": {
            f"{own} beats {name}": Part((unmasked, own), rival)
            for own in ("Spread", "AMP")
            for name, rival in {
                "its own energy": (unmasked, "Energy"),
                "a plain network's energy": (plain, "Energy"),
                "the nearest neighbour": (unmasked, "Nearest"),
            }.items()
        },
        "anchor-synthetic": {
            f"{name}: it costs under {text}": loses_under(
                limit, (method, f"{column}, synthetic"), (method, f"{column}, real")
            )
            for name, method in (("Masked", masked), ("Unmasked", unmasked))
            for text, column, limit in (
                ("a point, clean", "Clean", 0.01),
                ("a point, corrupted", "Corrupted", 0.01),
                ("2 points of AUROC", "AUROC", 0.02),
            )
        },
        "anchor-corruptions": {
            "Masked beats plain, corrupted": higher("Corrupted", masked, plain),
            "Masked beats unmasked, corrupted": higher("Corrupted", masked, unmasked),
            "Unmasked beats plain, corrupted": higher("Corrupted", unmasked, plain),
            "Masked beats plain, C-bar": higher("C-bar", masked, plain),
            "Masked beats unmasked, C-bar": higher("C-bar", masked, unmasked),
            "Masked has a lower ECE than plain, corrupted": lower("Corrupted ECE", masked, plain),
            "Masked has a lower ECE than plain, C-bar": lower("C-bar ECE", masked, plain),
        },
        "anchor-references": {
            "With masking, all references beat 100": higher(
                "Corrupted", "anchor", "anchor:references=100:store=real"
            ),
            "Without, they are within a point": within_a_point(
                ("anchor:mask=0", "Corrupted"),
                ("anchor:mask=0:references=100:store=real", "Corrupted"),
            ),
            "Without, a mismatched reference costs under 5 points": loses_under(
                0.05, ("anchor:mask=0", "Mismatched reference"), ("anchor:mask=0", "Clean, real")
            ),
        },
        "anchor-protocols": {
            f"{protocol}: within a point of one reference": within_a_point(
                (masked, protocol), (masked, "Clean")
            )
            for protocol in ("8 references", "Transduction")
        },
        "anchor-masking": {
            "Masking costs under 2 points of AUROC": loses_under(
                0.02, (usual, "Anomaly AUROC"), ("anchor:mask=0", "Anomaly AUROC")
            ),
            "Per sample is within a point": within_a_point(
                ("anchor:per=sample", "Corrupted"), ("anchor", "Corrupted")
            ),
            "The penalty is within a point": within_a_point(
                ("anchor:per=penalty", "Corrupted"), ("anchor", "Corrupted")
            ),
            "The true target beats the uniform one": higher(
                "Corrupted", usual, f"{usual}:target=uniform"
            ),
        },
        "anchor-rates": {
            f"{rate} beats no masking, corrupted": higher("Corrupted", rate, unmasked)
            for rate in rates
        }
        | {
            f"{rate} costs under 2 points of AUROC": loses_under(
                0.02, (rate, "Anomaly AUROC"), (unmasked, "Anomaly AUROC")
            )
            for rate in rates
        },
        "anchor-flatness": {
            "Masked is flatter than unmasked": lower("λmax", masked, unmasked),
            "Masked is flatter than plain": lower("λmax", masked, plain),
        },
        "anchor-on-top": {"It adds to erm": higher("Corrupted", "anchor", "erm")}
        | {
            f"It adds to {base}": higher("Corrupted", f"anchor+{base}", base)
            for base in ("mixup", "cutmix", "trivialaugment", "groupdro")
        },
        "anchor-capacity": {"Masked beats plain": higher("Corrupted", *on_imagenet)},
        "anchor-probes": {
            f"Masked beats plain: {probe.lower()}": higher(
                probe, *((masked, plain) if scale == "small" else on_imagenet)
            )
            for probe in probes
        },
    }


def forde_parts(scale):
    members, exact = (3, "") if scale == "small" else (10, ":exact=true")
    plain, forde = f"ensemble:members={members}", f"forde:members={members}{exact}"
    identity, middle = f"{forde}:mix=0", f"{forde}:mix=0.4"
    severities = (1, 3, 5) if scale == "small" else (1, 2, 3, 4, 5)
    return {
        "forde-corruptions": {
            "It beats an ensemble, corrupted": higher("Corrupted", forde, plain),
            "It beats an ensemble at equal cost, corrupted": higher(
                "Corrupted", forde, f"{plain}:epochs=15"
            ),
            "Its corrupted NLL is lower": lower("Corrupted NLL", forde, plain),
            "Its corrupted ECE is lower": lower("Corrupted ECE", forde, plain),
        }
        | {
            f"It beats repulsion in {space} space, corrupted": higher(
                "Corrupted", forde, f"repulsive:members={members}:space={space}"
            )
            for space in ("weight", "function", "feature")
        },
        "forde-lengthscales": {
            "The default mix beats the identity, corrupted": higher("Corrupted", forde, identity),
            "mix=0.4 beats the identity, corrupted": higher("Corrupted", middle, identity),
            "mix=0.4 beats an ensemble on clean images": higher("Clean", middle, plain),
        },
        "forde-diversity": {"Repelled distance: higher": higher("Repelled distance", forde, plain)}
        | {
            f"{kind}, severity {n}: higher": higher(f"{kind}, severity {n}", forde, plain)
            for kind in ("Gradient diversity", "Epistemic")
            for n in severities
        },
    }


def useful_parts(scale, study):
    epoch = {"cifar10-useful": ":epoch=8", "cifar100-useful": ":epoch=20"}.get(study, "")
    useful, sam, later = f"useful:guard=false{epoch}", "sam:rho=0.1", 4 if scale == "small" else 40
    base, longer = ("useful:guard=false", 120) if scale == "small" else ("useful", 280)
    both = f"{sam}+{useful}:steps=equal"
    return {
        "useful-accuracy": {
            "It improves SGD": higher("Clean", useful, "erm"),
            "It beats a random choice": higher("Clean", useful, f"{useful}:select=random"),
            "It beats SGD at equal steps": higher("Clean", useful, f"erm:epochs={longer}"),
            "It improves SAM at equal steps": higher("Clean", both, sam),
            "SAM beats SGD at equal cost": higher("Clean", sam, "erm:epochs=160"),
            "Both together beat SGD at equal cost": higher("Clean", both, "erm:epochs=160"),
            "jtt improves SGD": higher("Clean", "jtt", "erm"),
            "eiil improves SGD": higher("Clean", "eiil", "erm"),
        }
        | {
            f"It improves {base}": higher("Clean", f"{base}+{useful}", base)
            for base in (sam, "trivialaugment", f"{sam}+trivialaugment")
        },
        "useful-mlp": {
            "It improves SGD": higher("Clean", useful, "erm"),
            "It beats SGD at equal steps": higher("Clean", useful, "erm:epochs=30"),
        },
        "useful-choices": {
            f"{setting} changes under a point": within_a_point(
                (f"{base}:{setting}", "Clean"), (base, "Clean")
            )
            for setting in (f"epoch={later}", "layer=features", "factor=3", "select=loss")
        }
        | {"Upsampling beats upweighting": higher("Clean", base, f"{base}:mode=upweight")}
        | {
            f"{auroc}, for telling slow from fast, is above chance": above(0.5, (base, auroc))
            for auroc in ("AUROC of loss", "AUROC of forgetting")
        },
        "useful-flatness": {
            "USEFUL is flatter than SGD": lower("λmax", useful, "erm"),
            "SAM is flatter than USEFUL": lower("λmax", sam, useful),
        },
        "useful-groups": {
            f"{name} raises the worst group": higher("Worst group", name, "erm")
            for name in (
                *("useful", "useful:guard=false", "jtt", "eiil"),
                *("groupdro", "irm", "dfr", "balance:by=group"),
            )
        }
        | {"useful raises the mean accuracy": higher("Clean", "useful", "erm")},
        "useful-limits": {
            "It still improves SGD": higher("Clean", "useful", "erm"),
            "It beats SGD at equal steps": higher("Clean", "useful", "erm:epochs=45"),
            "The guard helps": higher("Clean", "useful", "useful:guard=false"),
            "It beats balancing": higher("Clean", "useful", "balance"),
            "The factor per class helps": higher("Clean", "useful", "useful:per_class=false"),
        },
    }


def zero_shot_parts(tuned, score):
    start, wise, bang = "wise:alpha=0", f"{tuned}+wise", f"{tuned}+bang"
    control = f"{tuned}+mixup:alpha=0.4+smooth"
    return {
        "WiSE-FT beats fine-tuning": higher(score, wise, tuned),
        "WiSE-FT beats the zero-shot model": higher(score, wise, start),
        "BANG beats WiSE-FT": higher(score, bang, wise),
        "The premise: fine-tuning forgets": lower(score, tuned, start),
        "Mixup and smoothing alone beat fine-tuning": higher(score, control, tuned),
        "BANG beats them": higher(score, bang, control),
        "BANG beats fine-tuning": higher(score, bang, tuned),
    }


def merging_parts(scale):
    start = "probe" if scale == "small" else "wise:alpha=0"
    return {
        "bang-zero-shot": zero_shot_parts("erm", "Corrupted"),
        "bang-pacs": {
            "WiSE-FT beats fine-tuning": higher("Shifted", "wise", "erm"),
            "WiSE-FT beats its start": higher("Shifted", "wise", start),
            "BANG beats WiSE-FT": higher("Shifted", "bang", "wise"),
            "FalseFalseTrue nets WiSE-FT a gain": above(0, ("wise", "FalseFalseTrue, net")),
        },
    }


def parts(name, scale, study):
    known = anchor_parts(scale) | forde_parts(scale) | useful_parts(scale, study)
    return (known | merging_parts(scale))[name]


EXPERIMENTS = [
    (name, scale)
    for name, claim in CLAIMS.items()
    for scale, experiment in claim.experiments.items()
    if isinstance(experiment, studies.Studies)
]
GROWTH = "The largest network gains more than the smallest"


def outcome_of(experiment, text, planted):
    """Only the planted cells have results, so a check that reads any other is "not run"."""
    readings = {
        cell: Reading({seed: value + (seed - 1) * 1e-5 for seed in range(3)})
        for cell, value in planted.items()
    }
    (check,) = (check for check in experiment.all_checks if check.text == text)
    return check.finding(readings, experiment.measures).entry()["outcome"]


def outcomes(evidence):
    return [finding.entry()["outcome"] for finding in evidence.findings]


@pytest.mark.parametrize(("name", "scale"), EXPERIMENTS)
def test_each_finding_of_a_comparison_follows_its_papers_winner(name, scale):
    experiment, tried = getattr(CLAIMS[name], scale), set()
    for study in experiment.studies:
        for text, part in parts(name, scale, study.name).items():
            sides = [Cell(study.name, *side) for side in (part.first, part.second) if side]
            if not {cell.method for cell in sides} <= set(study.methods):
                continue
            tried.add(full_text := text + f" ({study.name})" * (len(experiment.studies) > 1))
            for leads, expected in ((part.holding, "holds"), (part.reversing, "reversed")):
                for lead in leads:
                    values = (0.6 + lead, 0.6) if part.second else (lead,)
                    planted = dict(zip(sides, values, strict=True))
                    assert outcome_of(experiment, full_text, planted) == expected, (text, lead)
    assert tried == {check.text for check in experiment.all_checks} - {GROWTH}


def shift_parts():
    """By claim and trial."""
    plain = "ensemble:frozen=true"
    every, singles = "SigLIP + DINOv2 + ConvNeXt", ("SigLIP", "DINOv2", "ConvNeXt")
    contests = {
        "blocks": {
            "WiSE-FT beats fine-tuning": ("wise", "erm"),
            "BANG beats fine-tuning": ("bang", "erm"),
            "A soup beats fine-tuning": ("soup:members=2:epochs=2", "erm"),
            "SAM beats fine-tuning": ("sam:epochs=2", "erm"),
            "USEFUL beats fine-tuning": ("useful:steps=equal:epochs=3", "erm"),
        },
        "heads": {
            "FoRDE beats plain heads": ("forde:frozen=true:epochs=30", plain),
            "Anchoring without masking beats plain heads": (
                f"anchor:mask=0:frozen=true+{plain}:epochs=30",
                plain,
            ),
            "Anchoring beats plain heads": (f"anchor:frozen=true+{plain}:epochs=30", plain),
        },
        "joined": {f"Joined backbones beat {one}": (every, one) for one in singles},
    }
    real = {
        trial: {
            f"{text}, with {column.lower()}": higher(column, *pair)
            for text, pair in own.items()
            for column in ("No labels", "20 labels")
        }
        for trial, own in contests.items()
    }
    real["joined"] |= {
        f"FalseFalseTrue nets {own} a gain": Part((own, "FalseFalseTrue"), (own, "TrueTrueFalse"))
        for own in (*map(" + ".join, combinations(singles, 2)), every)
    }
    good = zero_shot_parts("norms", "No labels")
    good["They lower the confidence"] = lower("Confidence", "norms+mixup:alpha=0.4+smooth", "norms")
    zero_shot = {
        trial: {f"{text} ({trial})": part for text, part in list(good.items())[:count]}
        for trial, count in (("good start", 8), ("poor start", 3))
    }
    return {"real-shifts": real, "bang-zero-shot": zero_shot}


def test_each_finding_of_the_transfer_follows_fordes_paper():
    declared = CLAIMS["forde-transfer"].small
    experiment = SimpleNamespace(all_checks=declared.checks, measures=declared.columns)
    leads = {"Corrupted": 0.1, "Corrupted NLL": -0.1, "Corrupted ECE": -0.1, "AUROC, cifar100": 0.1}
    for sign, expected in ((1, "holds"), (-1, "reversed")):
        planted = {
            Cell("cifar10-vit-heads", method, column): 0.6 + share * sign * lead
            for method, share in (("forde:exact=true", 1), ("ensemble", 0))
            for column, lead in leads.items()
        }
        assert [outcome_of(experiment, x.text, planted) for x in declared.checks] == [expected] * 4


@pytest.mark.parametrize("name", ["real-shifts", "bang-zero-shot"])
def test_each_finding_on_real_shifts_follows_its_winner(name):
    declared, known = CLAIMS[name].small, shift_parts()[name]
    experiment = SimpleNamespace(all_checks=declared.checks, measures=declared.columns)
    for trial in declared.trials:
        for text, part in known[trial.name].items():
            sides = [Cell(trial.name, *side) for side in (part.first, part.second)]
            assert {cell.method for cell in sides} <= set(trial.methods)
            for (lead,), expected in ((part.holding, "holds"), (part.reversing, "reversed")):
                planted = dict(zip(sides, (0.6 + lead, 0.6), strict=True))
                assert outcome_of(experiment, text, planted) == expected, text
    assert sum(map(len, known.values())) == len(declared.checks)


@pytest.mark.parametrize(("gain", "expected"), [(0.08, "holds"), (0.02, "reversed")])
def test_anchorings_gain_is_to_grow_with_the_network(gain, expected):
    scale, smallest, largest = "paper", "imagenet-regnety_008", "imagenet-swinv2_cr_base_224"
    masked, plain = (
        side[0] for side in astuple(parts("anchor-capacity", scale, "")["Masked beats plain"])[:2]
    )
    planted = {
        Cell(smallest, plain, "Corrupted"): 0.4,
        Cell(smallest, masked, "Corrupted"): 0.45,
        Cell(largest, plain, "Corrupted"): 0.7,
        Cell(largest, masked, "Corrupted"): 0.7 + gain,
    }
    assert outcome_of(getattr(CLAIMS["anchor-capacity"], scale), GROWTH, planted) == expected


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an experiment, without its plot."""
    for module in (forde_toy, multicolor, table, useful_toy):
        monkeypatch.setattr(module, "_plot", lambda *_: None)
    place = ClaimContext(tmp_path, tmp_path, "cpu", Progress(visible=False), "")
    return lambda experiment: experiment.run(place)


@pytest.mark.parametrize(("accuracy", "expected"), [(0.8, "holds"), (0.2, "reversed")])
def test_the_chosen_recipe_is_judged_by_its_answers(accuracy, expected, run, monkeypatch):
    """Answers, unlike single numbers, get the verdict's interval."""
    winner, truth = "sam+augmix:epochs=11", GroundTruth(np.zeros(200, int), np.arange(200), None)

    def planted(study, method, measure):
        own = 0.9 if measure.title == "Held-out corruptions" else accuracy
        right = np.arange(200) < 200 * (own if method == winner else 0.5)
        return read(study, method, replace(measure, read=lambda *_: {"set": (truth, right)}))

    def untrained(study, place):
        runs = [SimpleNamespace(seed=seed) for seed in range(study.seeds)]
        return SimpleNamespace(declared=study, place=place, setting="", runs=lambda _: runs)

    monkeypatch.setattr(studies, "read", planted)
    monkeypatch.setattr(studies, "check_present", lambda *_, **__: None)
    monkeypatch.setattr(StudyConfig, "run", untrained)
    evidence = run(CLAIMS["best-recipe"].small)
    assert evidence.findings[0].text == f"{winner} beats erm"
    assert outcomes(evidence) == [expected] * 4


@pytest.mark.parametrize(
    ("plain", "full", "of_16", "of_4", "expected"),
    [
        (0.2, 0.5, 0.41, 0.7, ["holds"] * 3),
        (0.6, 0.5, 0.39, 0.3, ["reversed"] * 3),
        (0.2, 0.5, 0.5, 0.3, ["holds", "holds", "reversed"]),
    ],
)
def test_mini_batches_are_to_keep_fordes_diversity(
    plain, full, of_16, of_4, expected, run, monkeypatch
):
    def diversity(inputs, labels, batch, strength, seed):
        return {64: full, 16: of_16, 4: of_4}[batch] if strength else plain

    monkeypatch.setattr(forde_toy, "_fit", diversity)
    monkeypatch.setattr(forde_toy, "_diversity", lambda planted, *_: planted)
    assert outcomes(run(CLAIMS["forde-minibatch"].small)) == expected


@pytest.mark.parametrize(
    ("gap", "sams_gap", "recall", "expected"),
    [(0.4, 0.2, 0.96, "holds"), (-0.2, 0.1, 0.94, "reversed")],
)
def test_the_fast_feature_is_to_lead_and_less_so_with_sam(
    gap, sams_gap, recall, expected, run, monkeypatch
):
    def planted(seed, *, rho, slow_features):
        slow = torch.ones(2)
        return Course(slow + (sams_gap if rho else gap), slow, 1, 0.5 if rho else recall, 0.5)

    monkeypatch.setattr(useful_toy, "fit_toy", planted)
    assert outcomes(run(CLAIMS["useful-toy"].small)) == [expected] * 6


@pytest.mark.parametrize(("wrong", "single", "expected"), [(1, 0, "holds"), (3, 1, "reversed")])
def test_two_models_are_to_gain_only_with_many_colours(wrong, single, expected, run, monkeypatch):
    class Blank:
        classes = range(10)

        def __init__(self, root, train, download):
            self.data, self.targets = np.full((20, 28, 28), 99, np.uint8), np.arange(20) % 10

    def planted(digits, test, seed):
        """Each of a pair errs on half the images. The pair is right if errors are less sure."""
        labels, errs = test.known_labels, torch.arange(20) % 2 == seed % 2

        def logits(sureness):
            mistakes = sureness * F.one_hot((labels + 1) % 10, 10)
            return torch.where(errs[:, None] & (sureness > 0), mistakes, 2.0 * F.one_hot(labels))

        sets = {"MultiColorMNIST": wrong, "SingleColorMNIST": single}
        shifts = (0.5, 0.6, 0.7, 0.8, 0.9)
        return {f"{name}/{p}": logits(own) for name, own in sets.items() for p in shifts}

    monkeypatch.setattr(torchvision.datasets, "MNIST", Blank)
    monkeypatch.setattr(multicolor, "_outputs", planted)
    assert outcomes(run(replace(CLAIMS["multicolor-mnist"].small, pairs=2))) == [expected] * 2
