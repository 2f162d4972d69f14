"""The claims of USEFUL's paper, and its reviewers' questions."""

from collections.abc import Sequence
from dataclasses import replace

from shiftproof.claims.checks import Cell, Check, versus
from shiftproof.claims.claim import Claim
from shiftproof.claims.findings import LOWER, WITHIN_A_POINT, Expectation
from shiftproof.claims.measures.measure import CLEAN, STEPS, WORST_GROUP
from shiftproof.claims.measures.training import SHARPNESS, TRAINING_ERROR, agreement
from shiftproof.claims.settings import on_a_gpu, paper_study, small_study, varied
from shiftproof.claims.studies import Studies
from shiftproof.claims.study import StudyConfig
from shiftproof.claims.useful_toy import Toy
from shiftproof.fitting.options import TrainingOptions

# Few images and many epochs, so that the training error ends near zero as in the paper.
_HEADLINE = small_study("cifar10-4k-fitted", limit=4000, epochs=80)
# With no augmentation, these reach that error in a fraction of the steps.
_MLP = replace(
    small_study(
        "cifar10-mlp", "mlp", limit=30_000, epochs=20, lr=0.1, weight_decay=5e-4, flip=False
    ),
    recipe={"optimizer": "sgd", "shift": 0},
    seeds=20,
)
_FITTED = replace(small_study("", limit=4000, epochs=25, flip=False), recipe={"shift": 0}, seeds=5)
_NOISY = replace(_FITTED, name="cifar10n-fitted", data="cifar10n", test="cifar10")
_LONG_TAIL = varied(_FITTED, "cifar10-long-tail-fitted", limit=10_000, alter="long-tail:ratio=10")
_SPURIOUS = replace(
    varied(_FITTED, "cifar10-colour-fitted", alter="spurious-colour:agreement=0.9"),
    goal="worst-group",
)
_TAIL_STEPS = "erm:epochs=45"  # About as many as USEFUL takes there.
_UNGUARDED, _PAPER_SAM = "useful:guard=false", "sam:rho=0.1"
_FOR_GROUPS = ("balance:by=group", "groupdro", "dfr", "irm", "useful", _UNGUARDED, "jtt", "eiil")


def _paper(data: str, model: str = "cifar-resnet18") -> StudyConfig:
    """The networks are the paper's. The recipe is ours: the usual one for them."""
    return paper_study(f"{data}-useful", data, "tenths", model)


def _as_published(epoch: int | None = None) -> str:
    """No guard, and the paper's separating epoch where we know it."""
    return _UNGUARDED + (f":epoch={epoch}" if epoch else "")


def _accuracy(forms: Sequence[tuple[StudyConfig, str]], sam: str, time: str) -> Studies:
    """{SGD, SAM} × {with, without USEFUL} × {with, without TrivialAugment}, and the rivals."""
    bases = (sam, "trivialaugment", f"{sam}+trivialaugment")
    by_study = {study.name: useful for study, useful in forms}

    def checks(at: str) -> list[Check]:
        useful, small = by_study[at], "Mostly under +1"
        return [
            versus("It improves SGD", at, useful, "erm", CLEAN, paper=small),
            *(
                versus(f"It improves {b}", at, f"{b}+{useful}", b, CLEAN, paper=small)
                for b in bases
            ),
            versus("It beats a random choice", at, useful, f"{useful}:select=random", CLEAN),
            *(
                versus(f"{rival} improves SGD", at, rival, "erm", CLEAN)
                for rival in ("jtt", "eiil")
            ),
        ]

    studies = [
        study.of(
            *("erm", useful, f"{useful}:select=random"),
            *(method for base in bases for method in (base, f"{base}+{useful}")),
            *("jtt", "eiil"),
        )
        for study, useful in forms
    ]
    return Studies(studies, [CLEAN, STEPS], checks, time)


def _against_sgd(study: StudyConfig, useful: str, longer: str, time: str) -> Studies:
    """`longer` takes about as many steps as USEFUL and its warm-up."""

    def checks(at: str) -> list[Check]:
        return [
            versus("It improves SGD", at, useful, "erm", CLEAN, paper="Mostly under +1"),
            versus("It beats SGD at equal steps", at, useful, longer, CLEAN),
        ]

    return Studies([study.of("erm", useful, longer)], [CLEAN, STEPS, TRAINING_ERROR], checks, time)


def _at_equal_cost(study: StudyConfig, longer: str, doubled: str, time: str) -> Studies:
    """`longer` takes as many steps as USEFUL and its warm-up. `doubled` costs as much as SAM."""
    useful, random = _UNGUARDED, f"{_UNGUARDED}:select=random"
    both, small = f"{_PAPER_SAM}+{useful}:steps=equal", "Mostly under +1"

    def checks(at: str) -> list[Check]:
        return [
            versus("It improves SGD", at, useful, "erm", CLEAN, paper=small),
            versus("It beats a random choice", at, useful, random, CLEAN),
            versus("It beats SGD at equal steps", at, useful, longer, CLEAN),
            versus("It improves SAM at equal steps", at, both, _PAPER_SAM, CLEAN, paper=small),
            versus("SAM beats SGD at equal cost", at, _PAPER_SAM, doubled, CLEAN),
            versus("Both together beat SGD at equal cost", at, both, doubled, CLEAN),
        ]

    methods = ("erm", useful, random, longer, _PAPER_SAM, both, doubled)
    return Studies([study.of(*methods)], [CLEAN, STEPS, TRAINING_ERROR], checks, time)


def _choices(study: StudyConfig, useful: str, later_epoch: int, time: str) -> Studies:
    signals = [agreement(f"AUROC of {signal}", signal, useful) for signal in ("loss", "forgetting")]
    same = (f"epoch={later_epoch}", "layer=features", "factor=3", "select=loss")
    upweight = f"{useful}:mode=upweight"

    def checks(at: str) -> list[Check]:
        return [
            *(
                versus(
                    f"{s} changes under a point", at, f"{useful}:{s}", useful, CLEAN, WITHIN_A_POINT
                )
                for s in same
            ),
            versus("Upsampling beats upweighting", at, useful, upweight, CLEAN),
            *(
                Check(
                    f"{each.title}, for telling slow from fast, is above chance",
                    [Cell(at, useful, each.title)],
                    expected=Expectation(least=0.5),
                )
                for each in signals
            ),
        ]

    methods = ("erm", useful, *(f"{useful}:{setting}" for setting in same), upweight)
    return Studies([study.of(*methods)], [CLEAN, STEPS, *signals], checks, time)


def _flatness(study: StudyConfig, useful: str, sam: str, time: str) -> Studies:
    def checks(at: str) -> list[Check]:
        return [
            versus(
                "USEFUL is flatter than SGD", at, useful, "erm", SHARPNESS, LOWER, "53.8 → 41.8"
            ),
            versus("SAM is flatter than USEFUL", at, sam, useful, SHARPNESS, LOWER, "41.8 → 12.4"),
        ]

    return Studies([study.of("erm", useful, sam)], [SHARPNESS], checks, time)


def _groups(study: StudyConfig, time: str) -> Studies:
    def checks(at: str) -> list[Check]:
        return [
            *(
                versus(f"{x} raises the worst group", at, x, "erm", WORST_GROUP)
                for x in _FOR_GROUPS
            ),
            versus("useful raises the mean accuracy", at, "useful", "erm", CLEAN),
        ]

    measures = [WORST_GROUP, CLEAN, STEPS, TRAINING_ERROR]
    return Studies([study.of("erm", *_FOR_GROUPS)], measures, checks, time)


def _limit_checks(at: str) -> list[Check]:
    return [
        versus("It still improves SGD", at, "useful", "erm", CLEAN),
        versus("It beats SGD at equal steps", at, "useful", _TAIL_STEPS, CLEAN),
        versus("The guard helps", at, "useful", _UNGUARDED, CLEAN),
        versus("It beats balancing", at, "useful", "balance", CLEAN),
        versus("The factor per class helps", at, "useful", "useful:per_class=false", CLEAN),
    ]


CLAIMS = (
    Claim(
        name="useful-toy",
        statement="The fast feature is learned first, SAM narrows the gap, and clustering finds "
        "the examples that lack it.",
        small=Toy(5, "2 min"),
        paper=Toy(20, "8 min"),
    ),
    Claim(
        name="useful-accuracy",
        statement="USEFUL improves SGD and SAM, and beats a random choice of examples. The small "
        "scale asks this at equal cost, and the paper's adds TrivialAugment, JTT and EIIL.",
        small=_at_equal_cost(_HEADLINE, "erm:epochs=120", "erm:epochs=160", "45 min"),
        gpu=_against_sgd(
            _paper("cifar10"), _as_published(8), "erm:epochs=280", on_a_gpu("an hour or two")
        ),
        paper=_accuracy(
            [
                (_paper("cifar10"), _as_published(8)),
                (_paper("cifar100", "cifar-resnet34"), _as_published(20)),
                *((_paper(d), _as_published()) for d in ("stl10", "cinic10", "tiny-imagenet")),
            ],
            _PAPER_SAM,
            on_a_gpu("about a week"),
        ),
    ),
    Claim(
        name="useful-mlp",
        statement="USEFUL improves an MLP. Twenty seeds can show a gain of a third of a point.",
        small=_against_sgd(_MLP, _UNGUARDED, "erm:epochs=30", "35 min on one Zen 5 core"),
    ),
    Claim(
        name="useful-choices",
        statement="The epoch, layer and factor matter little, upsampling beats upweighting, and "
        "the clusters agree with each example's loss and forgetting count.",
        small=_choices(
            replace(_MLP, seeds=8), _UNGUARDED, 4, "25 min on one Zen 5 core, after useful-mlp"
        ),
        paper=_choices(_paper("cifar10"), "useful", 40, on_a_gpu("about a day")),
    ),
    Claim(
        name="useful-flatness",
        statement="λmax is highest for SGD, lower with USEFUL, and lowest for SAM.",
        small=_flatness(_HEADLINE, _UNGUARDED, _PAPER_SAM, "20 min"),
        paper=_flatness(_paper("cifar10"), _as_published(8), _PAPER_SAM, on_a_gpu("half a day")),
    ),
    Claim(
        name="useful-groups",
        statement="USEFUL raises worst-group accuracy, beside JTT, EIIL, group DRO, IRM and DFR.",
        small=_groups(_SPURIOUS, "15 min on one Zen 5 core"),
        paper=_groups(
            StudyConfig(
                name="waterbirds",
                data="waterbirds",
                training=TrainingOptions(model="resnet50.a1_in1k", pretrained=True, epochs=30),
                goal="worst-group",
            ),
            on_a_gpu("a few hours"),
        ),
    ),
    Claim(
        name="useful-limits",
        statement="Does USEFUL still help with wrong labels, or with a long tail?",
        small=Studies(
            [
                _NOISY.of("erm", "useful", _UNGUARDED),
                _LONG_TAIL.of("erm", "balance", "useful", "useful:per_class=false", _TAIL_STEPS),
            ],
            [CLEAN, STEPS, TRAINING_ERROR],
            _limit_checks,
            "15 min on one Zen 5 core",
        ),
    ),
)
