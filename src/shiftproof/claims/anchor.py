"""The claims of the paper on anchored training."""

from collections.abc import Sequence
from dataclasses import replace

from shiftproof.claims.checks import Cell, Check, versus
from shiftproof.claims.claim import Claim
from shiftproof.claims.findings import LOWER, WITHIN_A_POINT, Expectation
from shiftproof.claims.measures.anchored import (
    CLEAN_WITH_REAL,
    MISMATCHED,
    amp_auroc,
    corrupted_with_real,
    protocol,
    spread_auroc,
)
from shiftproof.claims.measures.corrupted import Corrupted
from shiftproof.claims.measures.measure import CLEAN, SHIFTED, Measure
from shiftproof.claims.measures.other_data import anomaly_auroc, transfer
from shiftproof.claims.measures.training import SHARPNESS
from shiftproof.claims.settings import ON_A_GPU, THOUSAND, WHOLE, on_a_gpu, paper_study, varied
from shiftproof.claims.studies import Studies
from shiftproof.claims.study import StudyConfig
from shiftproof.fitting.options import TrainingOptions

_PLAIN, _UNMASKED, _MASKED = "erm", "anchor:mask=0", "anchor"
_FORMS = (_PLAIN, _UNMASKED, "anchor:mask=0.25")  # The authors' rate on CIFAR.
_TORCHVISION = "trivialaugment+mixup+cutmix+smooth+ema"
_ON_IMAGENET = (_TORCHVISION, f"anchor:draw=batch+{_TORCHVISION}")
_FEW, _FEW_UNMASKED = (f"{each}:references=100:store=real" for each in (_MASKED, _UNMASKED))
_SAMPLE, _PENALTY = "anchor:per=sample", "anchor:per=penalty"
_AUGMENTATIONS = ("mixup", "cutmix", "trivialaugment")
_DOMAINS = ("real", "sketch", "clipart", "painting")


def _cifar(data: str, model: str = "cifar-resnet18") -> StudyConfig:
    return paper_study(f"{data}-{model.removeprefix('cifar-')}-anchor", data, "fifths", model)


def _imagenet(model: str) -> StudyConfig:
    """After torchvision's recipes, with 20 more epochs, but with no erasing or resized crops."""
    is_convolutional = model.startswith("regnet")
    epochs, lr, decay = (120, 0.8, 5e-5) if is_convolutional else (320, 1e-3, 0.05)
    return StudyConfig(
        name=f"imagenet-{model}",
        data="imagenet",
        training=TrainingOptions(
            model=model, size=224, epochs=epochs, batch_size=1024, lr=lr, weight_decay=decay
        ),
        shift={name: f"imagenet-{name}" for name in ("r", "sketch", "v2")},
        recipe={"schedule": "cosine"},
    )


# The paper's 64 filters come first: fewer cannot pass on both the reference and the residual.
_HEADLINE = StudyConfig(
    name="cifar10-large",
    data="cifar10",
    training=TrainingOptions(model="large-cnn", epochs=54, batch_size=64),
)
_SWEEP = varied(_HEADLINE, "cifar10-wide-stem", model="wide-stem-cnn", epochs=18)
_AFTER = "minutes, after anchor-corruptions"
_TEN, _HUNDRED = _cifar("cifar10"), _cifar("cifar100")
_VIT = _imagenet("vit_base_patch16_224")


def _corruptions(
    studies: Sequence[StudyConfig], forms: Sequence[str], main: Corrupted, time: str
) -> Studies:
    plain, unmasked, masked, *_ = forms
    bar = replace(main, kind="bar")
    common, other = main.accuracy(), bar.accuracy("C-bar")
    ece, other_ece = main.figure("Corrupted ECE", "ece"), bar.figure("C-bar ECE", "ece")
    # "≈" was read from a plot.
    gain = "≈ +3.3 on CIFAR-100-C; +8.54 on CIFAR-10-C at severity 5"
    by_masking = "≈ +4.4 on CIFAR-10-C; +2.79 on CIFAR-100-C"
    without = "≈ +0.7 on CIFAR-10-C; ≈ +0.5 on CIFAR-100-C"

    def checks(at: str) -> list[Check]:
        return [
            versus("Masked beats plain, corrupted", at, masked, plain, common, paper=gain),
            versus(
                "Masked beats unmasked, corrupted", at, masked, unmasked, common, paper=by_masking
            ),
            versus("Unmasked beats plain, corrupted", at, unmasked, plain, common, paper=without),
            versus(
                "Masked beats plain, C-bar", at, masked, plain, other, paper="+5.02 for SwinV2-B"
            ),
            versus("Masked beats unmasked, C-bar", at, masked, unmasked, other),
            versus("Masked has a lower ECE than plain, corrupted", at, masked, plain, ece, LOWER),
            versus("Masked has a lower ECE than plain, C-bar", at, masked, plain, other_ece, LOWER),
        ]

    measures = [common, other, CLEAN, ece, other_ece]
    return Studies([study.of(*forms) for study in studies], measures, checks, time)


def _references(
    studies: Sequence[StudyConfig], methods: Sequence[str], suite: Corrupted, time: str
) -> Studies:
    score, clean = suite.accuracy(), CLEAN_WITH_REAL

    def checks(at: str) -> list[Check]:
        mismatched, matched = (Cell(at, _UNMASKED, each.title) for each in (MISMATCHED, clean))
        return [
            versus("With masking, all references beat 100", at, _MASKED, _FEW, score),
            versus(
                "Without, they are within a point",
                at,
                _UNMASKED,
                _FEW_UNMASKED,
                score,
                WITHIN_A_POINT,
            ),
            Check(
                "Without, a mismatched reference costs under 5 points",
                [mismatched],
                [matched],
                Expectation(least=-0.05),
            ),
        ]

    return Studies([s.of(*methods) for s in studies], [score, clean, MISMATCHED], checks, time)


def _protocols(study: StudyConfig, method: str, time: str) -> Studies:
    others = [protocol("8 references", "mean"), protocol("Transduction", "nearest")]

    def checks(at: str) -> list[Check]:
        one = Cell(at, method, CLEAN.title)
        return [
            Check(
                f"{other.title}: within a point of one reference",
                [one._replace(measure=other.title)],
                [one],
                WITHIN_A_POINT,
                paper,
            )
            for other, paper in zip(others, ("+0.06", "−0.08"), strict=True)
        ]

    return Studies([study.of(method)], [CLEAN, *others], checks, time)


def _uncertainty(study: StudyConfig, time: str) -> Studies:
    spread, amp = spread_auroc("Spread", "cifar100"), amp_auroc("AMP", "cifar100")
    energy, nearest, default = (
        anomaly_auroc(title, "cifar100", score)
        for title, score in (("Energy", "energy"), ("Nearest", "knn"), ("Default", "mahalanobis"))
    )

    def checks(at: str) -> list[Check]:
        """AMP's paper masks nothing, and takes the energy of a plain network."""
        rivals = {
            "its own energy": Cell(at, _UNMASKED, energy.title),
            "a plain network's energy": Cell(at, _PLAIN, energy.title),
            "the nearest neighbour": Cell(at, _UNMASKED, nearest.title),
        }
        papers = {("AMP", "a plain network's energy"): "+4.0, with LSUN as the anomalies"}
        return [
            Check(
                f"{own} beats {name}",
                [Cell(at, _UNMASKED, own)],
                [cell],
                paper=papers.get((own, name)),
            )
            for own in (spread.title, amp.title)
            for name, cell in rivals.items()
        ]

    return Studies([study.of(*_FORMS)], [energy, nearest, default, spread, amp], checks, time)


def _synthetic(study: StudyConfig, suite: Corrupted, time: str) -> Studies:
    real = (
        CLEAN_WITH_REAL,
        corrupted_with_real(suite),
        spread_auroc("AUROC, real", "cifar100", "real"),
    )
    synthetic = (  # The models are saved so, and other claims have these figures.
        replace(CLEAN, title="Clean, synthetic"),
        suite.accuracy("Corrupted, synthetic"),
        spread_auroc("AUROC, synthetic", "cifar100"),
    )
    limits = {"a point, clean": 0.01, "a point, corrupted": 0.01, "2 points of AUROC": 0.02}
    methods = {"Masked": _FORMS[-1], "Unmasked": _UNMASKED}

    def checks(at: str) -> list[Check]:
        return [
            Check(
                f"{name}: it costs under {text}",
                [Cell(at, method, ours.title)],
                [Cell(at, method, theirs.title)],
                Expectation(least=-limit),
            )
            for name, method in methods.items()
            for (text, limit), ours, theirs in zip(limits.items(), synthetic, real, strict=True)
        ]

    return Studies([study.of(*methods.values())], [*synthetic, *real], checks, time)


def _masking(
    study: StudyConfig, masked: str, forms: Sequence[str], suite: Corrupted, time: str
) -> Studies:
    score, auroc = suite.accuracy(), anomaly_auroc("Anomaly AUROC", "cifar100")
    uniform = f"{masked}:target=uniform"

    def checks(at: str) -> list[Check]:
        little = Expectation(least=-0.02)
        return [
            versus("Masking costs under 2 points of AUROC", at, masked, _UNMASKED, auroc, little),
            versus("Per sample is within a point", at, _SAMPLE, masked, score, WITHIN_A_POINT),
            versus("The penalty is within a point", at, _PENALTY, masked, score, WITHIN_A_POINT),
            versus("The true target beats the uniform one", at, masked, uniform, score),
        ]

    methods = (_UNMASKED, masked, *forms, uniform)
    return Studies([study.of(*methods)], [score, CLEAN, auroc], checks, time)


def _rates(study: StudyConfig, rates: Sequence[float], suite: Corrupted, time: str) -> Studies:
    score, auroc = suite.accuracy(), anomaly_auroc("Anomaly AUROC", "cifar100")
    methods = [f"anchor:mask={rate}" for rate in rates]

    def checks(at: str) -> list[Check]:
        little = Expectation(least=-0.02)
        return [
            check
            for masked in methods
            for check in (
                versus(f"{masked} beats no masking, corrupted", at, masked, _UNMASKED, score),
                versus(
                    f"{masked} costs under 2 points of AUROC", at, masked, _UNMASKED, auroc, little
                ),
            )
        ]

    return Studies([study.of(_PLAIN, _UNMASKED, *methods)], [score, CLEAN, auroc], checks, time)


def _flatness(study: StudyConfig, forms: Sequence[str], time: str) -> Studies:
    plain, unmasked, masked = forms

    def checks(at: str) -> list[Check]:
        return [
            versus("Masked is flatter than unmasked", at, masked, unmasked, SHARPNESS, LOWER),
            versus("Masked is flatter than plain", at, masked, plain, SHARPNESS, LOWER),
        ]

    return Studies([study.of(*forms)], [SHARPNESS], checks, time)


def _on_top(
    clean: StudyConfig, noisy: StudyConfig, grouped: StudyConfig, suite: Corrupted, time: str
) -> Studies:
    score = suite.accuracy()
    bases = {clean.name: _AUGMENTATIONS, noisy.name: [_PLAIN], grouped.name: ["groupdro"]}
    papers = {
        "trivialaugment": "≈ +3.8 on CIFAR-100-C at severity 5",
        _PLAIN: "≈ +3.8 on CIFAR-100-C, with 20% wrong labels",
    }

    def anchored(base: str) -> str:
        return _MASKED if base == _PLAIN else f"{_MASKED}+{base}"

    def checks(at: str) -> list[Check]:
        return [
            versus(f"It adds to {base}", at, anchored(base), base, score, paper=papers.get(base))
            for base in bases[at]
        ]

    studies = [
        study.of(*(method for base in bases[study.name] for method in (base, anchored(base))))
        for study in (clean, noisy, grouped)
    ]
    return Studies(studies, [score, CLEAN], checks, time)


def _capacity(
    studies: Sequence[StudyConfig], forms: Sequence[str], measures: Sequence[Measure], time: str
) -> Studies:
    """`studies` go from the smallest network to the largest."""
    score, (plain, masked) = measures[0], forms

    def checks(at: str) -> list[Check]:
        paper = "+3.32 for SwinV2-B on ImageNet-C" if at == studies[-1].name else None
        return [versus("Masked beats plain", at, masked, plain, score, paper=paper)]

    small, large = (checks(study.name)[0] for study in (studies[0], studies[-1]))
    growth = Check(
        "The largest network gains more than the smallest",
        [*large.plus, *small.minus],
        [*large.minus, *small.plus],
    )
    return Studies([s.of(*forms) for s in studies], measures, checks, time, [growth])


def _probes(
    study: StudyConfig, forms: Sequence[str], measures: Sequence[Measure], time: str
) -> Studies:
    def checks(at: str) -> list[Check]:
        return [
            versus(f"Masked beats plain: {each.title.lower()}", at, forms[-1], forms[0], each)
            for each in measures
        ]

    return Studies([study.of(*forms)], measures, checks, time)


def _from_domain(source: str) -> Measure:
    others = [f"domainnet-{domain}" for domain in _DOMAINS if domain != source]
    return transfer(f"From {source}", f"domainnet-{source}", others, 40_000)


CLAIMS = (
    Claim(
        name="anchor-corruptions",
        statement="Anchoring with masking beats it without, and that beats plain training, in "
        "accuracy and calibration, on the common and the C-bar corruptions.",
        small=_corruptions([_HEADLINE], _FORMS, THOUSAND, "2 h with bfloat16"),
        gpu=_corruptions([_TEN], _FORMS, ON_A_GPU, on_a_gpu("an hour or two")),
        paper=_corruptions(
            [_TEN, _HUNDRED, *(_cifar(data, "cifar-wrn-40-2") for data in ("cifar10", "cifar100"))],
            _FORMS,
            WHOLE,
            on_a_gpu("about a day"),
        ),
    ),
    Claim(
        name="anchor-uncertainty",
        statement="The spread over references finds anomalies better than the energy does, and "
        "than our nearest-neighbour score. So does AMP, which shrinks the logits by that spread.",
        small=_uncertainty(_HEADLINE, _AFTER),
        paper=_uncertainty(_TEN, on_a_gpu("six hours")),
    ),
    Claim(
        name="anchor-synthetic",
        statement="Our own question: does a model that keeps noise as its references do as well "
        "as one that keeps training images?",
        small=_synthetic(_HEADLINE, THOUSAND, _AFTER),
    ),
    Claim(
        name="anchor-references",
        statement="More references help only with masking. Without it, the network leans on the "
        "residual alone. The test with a mismatched reference is our own.",
        small=_references([_HEADLINE], _FORMS[1:], THOUSAND, _AFTER),
        paper=_references(
            [_TEN, _HUNDRED],
            (_FEW_UNMASKED, _UNMASKED, _FEW, _MASKED),
            WHOLE,
            on_a_gpu("about a day"),
        ),
    ),
    Claim(
        name="anchor-protocols",
        statement="One reference, several references and transduction are equally accurate.",
        small=_protocols(_HEADLINE, _FORMS[-1], _AFTER),
        paper=_protocols(_TEN, _FORMS[-1], on_a_gpu("two hours")),
    ),
    Claim(
        name="anchor-masking",
        statement="Masking costs little anomaly rejection, its three forms agree, and the true "
        "target is the one to use.",
        small=_masking(_HEADLINE, _FORMS[-1], (), THOUSAND, "55 min, after anchor-corruptions"),
        paper=_masking(_TEN, _MASKED, (_SAMPLE, _PENALTY), WHOLE, on_a_gpu("half a day")),
    ),
    Claim(
        name="anchor-rates",
        statement="Over a wide range of rates, masking raises the accuracy under corruption and "
        "costs little anomaly rejection.",
        small=_rates(_SWEEP, (0.25, 0.5), THOUSAND, "90 min"),
        paper=_rates(_TEN, (0.1, 0.25, 0.5), WHOLE, on_a_gpu("half a day")),
    ),
    Claim(
        name="anchor-flatness",
        statement="Masking finds a flatter optimum.",
        small=_flatness(_HEADLINE, _FORMS, _AFTER),
        paper=_flatness(_TEN, _FORMS, on_a_gpu("six hours")),
    ),
    Claim(
        name="anchor-on-top",
        statement="The gain under corruption survives mixup, CutMix, TrivialAugment, wrong labels "
        "and group DRO.",
        paper=_on_top(
            _TEN,
            varied(_TEN, "cifar10-noisy-anchor", alter="noisy-labels"),
            varied(_TEN, "cifar10-spurious-anchor", alter="spurious-colour"),
            WHOLE,
            on_a_gpu("about a day"),
        ),
    ),
    Claim(
        name="anchor-capacity",
        statement="The gain under corruption grows with the network.",
        paper=_capacity(
            [
                *map(_imagenet, ("regnety_008", "deit_small_patch16_224")),
                _VIT,
                _imagenet("swinv2_cr_base_224"),
            ],
            _ON_IMAGENET,
            [WHOLE.accuracy(), replace(WHOLE, kind="bar").accuracy("C-bar"), SHIFTED, CLEAN],
            on_a_gpu("many months"),
        ),
    ),
    Claim(
        name="anchor-probes",
        statement="Anchored features transfer better.",
        small=_probes(
            _HEADLINE,
            _FORMS,
            [
                transfer("Photos", "pacs-photo", ["pacs-photo"], 2000),
                transfer(
                    "Other domains", "pacs-photo", ["pacs-art", "pacs-cartoon", "pacs-sketch"], 2000
                ),
            ],
            _AFTER,
        ),
        paper=_probes(
            _VIT, _ON_IMAGENET, list(map(_from_domain, _DOMAINS[:2])), on_a_gpu("months")
        ),
    ),
)
