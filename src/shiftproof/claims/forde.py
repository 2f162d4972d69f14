"""The claims of FoRDE's paper."""

from collections.abc import Sequence
from dataclasses import replace

from shiftproof.claims.checks import Check, versus
from shiftproof.claims.claim import Claim
from shiftproof.claims.findings import LOWER
from shiftproof.claims.forde_toy import MiniBatches
from shiftproof.claims.forde_transfer import Transfer
from shiftproof.claims.measures.corrupted import Corrupted
from shiftproof.claims.measures.measure import CLEAN
from shiftproof.claims.settings import (
    ON_A_GPU,
    THOUSAND,
    WHOLE,
    on_a_gpu,
    paper_study,
    small_study,
    varied,
)
from shiftproof.claims.studies import Studies
from shiftproof.claims.study import StudyConfig

_RIVALS = {
    "an ensemble at equal cost": None,
    "repulsion in weight space": "+2.5",
    "repulsion in function space": "+3.4",
    "repulsion in feature space": "+2.4",
}
"""With the paper's lead over each."""

# A short run needs our default's stronger repulsion. The paper's is the exact form.
_THREE = {
    "ensemble": "ensemble:members=3",
    "forde": "forde:members=3",
    "an ensemble at equal cost": "ensemble:members=3:epochs=15",
}
_TEN = {
    "ensemble": "ensemble:members=10",
    "forde": "forde:members=10:exact=true",
    "middle": "forde:members=10:exact=true:mix=0.4",
    **{
        f"repulsion in {space} space": f"repulsive:members=10:space={space}"
        for space in ("weight", "function", "feature")
    },
}
_HEADLINE = small_study("cifar10-15k-forde", "slim-cnn", epochs=10, limit=15_000)
_LIGHT = varied(_HEADLINE, "cifar10-15k-forde-tiny", model="tiny-cnn")
# The paper's ViT is this one before its fine-tuning on ImageNet-1k.
_TRANSFER = Transfer(
    model="hf:google/vit-base-patch16-224",
    images=8000,
    tested=2250,
    anomalies=("cifar100",),
    epochs=25,
    seeds=4,
    expected_time="35 min on one Zen 5 core",
)


def _paper(data: str, schedule: str = "to-a-hundredth", **changes: object) -> StudyConfig:
    study = paper_study(f"{data}-forde", data, schedule, epochs=300)
    return varied(replace(study, recipe={**study.recipe, "nesterov": True}), study.name, **changes)


_CIFAR10, _CIFAR100 = _paper("cifar10"), _paper("cifar100")
_TINY = _paper("tiny-imagenet", "to-a-thousandth", model="cifar-preact-resnet18", epochs=150)


def _corruptions(
    studies: Sequence[StudyConfig], forms: dict[str, str], suite: Corrupted, time: str
) -> Studies:
    plain, forde = forms["ensemble"], forms["forde"]
    rivals = {name: forms[name] for name in _RIVALS if name in forms}
    score = suite.accuracy()
    nll, ece = suite.figure("Corrupted NLL", "nll"), suite.figure("Corrupted ECE", "ece")
    gain = "+2.4 on CIFAR-10-C; +1.8 on CIFAR-100-C"

    def checks(at: str) -> list[Check]:
        return [
            versus("It beats an ensemble, corrupted", at, forde, plain, score, paper=gain),
            versus(
                "Its corrupted NLL is lower", at, forde, plain, nll, LOWER, "−0.07 on CIFAR-10-C"
            ),
            versus("Its corrupted ECE is lower", at, forde, plain, ece, LOWER, "−1 on CIFAR-10-C"),
            *(
                versus(f"It beats {name}, corrupted", at, forde, own, score, paper=_RIVALS[name])
                for name, own in rivals.items()
            ),
        ]

    studies = [study.of(plain, forde, *rivals.values()) for study in studies]
    return Studies(studies, [score, nll, ece, CLEAN], checks, time)


def _lengthscales(
    study: StudyConfig, forms: dict[str, str], suite: Corrupted, time: str
) -> Studies:
    plain, highest, score = forms["ensemble"], forms["forde"], suite.accuracy()
    identity, middle = (f"{highest}:mix={mix}" for mix in (0, 0.4))

    def checks(at: str) -> list[Check]:
        return [
            versus(
                "The default mix beats the identity, corrupted",
                at,
                highest,
                identity,
                score,
                paper="+2.5, for PCA alone",
            ),
            versus("mix=0.4 beats the identity, corrupted", at, middle, identity, score),
            versus(
                "mix=0.4 beats an ensemble on clean images",
                at,
                middle,
                plain,
                CLEAN,
                paper="+0.3 on CIFAR-100",
            ),
        ]

    methods = (identity, *[middle] * (middle in forms.values()), highest, plain)
    return Studies([study.of(*methods)], [score, CLEAN], checks, time)


def _diversity(study: StudyConfig, forms: dict[str, str], suite: Corrupted, time: str) -> Studies:
    plain, forde = forms["ensemble"], forms["forde"]
    measures = [
        suite.figure("Repelled distance", "distance"),
        *(
            suite.figure(f"{title}, severity {severity}", name, severity)
            for name, title in (("diversity", "Gradient diversity"), ("epistemic", "Epistemic"))
            for severity in suite.severities
        ),
    ]

    def checks(at: str) -> list[Check]:
        return [versus(f"{each.title}: higher", at, forde, plain, each) for each in measures]

    return Studies([study.of(plain, forde, f"{forde}:mix=0")], measures, checks, time)


CLAIMS = (
    Claim(
        name="forde-corruptions",
        statement="FoRDE with PCA beats an ensemble and the other repulsions under corruption, in "
        "accuracy, NLL and ECE.",
        small=_corruptions([_HEADLINE], _THREE, THOUSAND, "1 h"),
        gpu=_corruptions(
            [_CIFAR10], {x: _TEN[x] for x in ("ensemble", "forde")}, ON_A_GPU, on_a_gpu("two days")
        ),
        paper=_corruptions([_CIFAR10, _CIFAR100, _TINY], _TEN, WHOLE, on_a_gpu("about a month")),
    ),
    Claim(
        name="forde-lengthscales",
        statement="Robustness rises with `mix`, and some `mix` wins on clean images too.",
        small=_lengthscales(_LIGHT, _THREE, THOUSAND, "20 min"),
        paper=_lengthscales(_CIFAR100, _TEN, WHOLE, on_a_gpu("about two weeks")),
    ),
    Claim(
        name="forde-diversity",
        statement="Gradient diversity and epistemic uncertainty exceed an ensemble's at every "
        "severity. So does the weighted distance between gradients that the loss enlarges.",
        small=_diversity(_LIGHT, _THREE, THOUSAND, "20 min"),
        paper=_diversity(_CIFAR100, _TEN, WHOLE, on_a_gpu("about five days")),
    ),
    Claim(
        name="forde-transfer",
        statement="As heads on frozen features, it beats an ensemble under corruption, and its "
        "epistemic uncertainty finds anomalies better.",
        small=_TRANSFER,
        paper=replace(
            _TRANSFER,
            images=50_000,
            tested=10_000,
            anomalies=("cifar100", "cinic10"),
            epochs=80,
            expected_time=on_a_gpu("a few hours"),
        ),
    ),
    Claim(
        name="forde-minibatch",
        statement="Repulsion on mini-batches does as well as on the full batch.",
        small=MiniBatches(5, "2 min"),
    ),
)
