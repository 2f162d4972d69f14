"""The claims of the paper on spurious feature diversification, and of WiSE-FT."""

from shiftproof.claims.checks import Cell, Check, versus
from shiftproof.claims.claim import Claim
from shiftproof.claims.diversification import Diversification
from shiftproof.claims.measures.measure import CLEAN, FALSE_FALSE_TRUE, SHIFTED, on_sets
from shiftproof.claims.multicolor import MultiColor
from shiftproof.claims.settings import on_a_gpu
from shiftproof.claims.shifts.zero_shot import ZERO_SHOT
from shiftproof.claims.studies import Studies
from shiftproof.claims.study import StudyConfig
from shiftproof.core.set_names import SHIFT
from shiftproof.fitting.options import TrainingOptions

# What a CPU affords of the whole network, fixed so that a GPU runs the same.
_PACS = StudyConfig(
    name="pacs-dinov2",
    data="pacs-photo",
    shift={domain: f"pacs-{domain}" for domain in ("art", "cartoon", "sketch")},
    shifted_images=300,
    training=TrainingOptions(model="hf:facebook/dinov2-small", size=112, limit=640, epochs=3),
    goal=None,
)

_IMAGENET = StudyConfig(
    name="imagenet-clip",
    data="imagenet",
    shift={name: f"imagenet-{name}" for name in ("v2", "r", "a", "sketch")},
    training=TrainingOptions(
        model="hf:openai/clip-vit-base-patch32", epochs=10, batch_size=512, lr=3e-5
    ),
    goal=None,
)


def _bang(study: StudyConfig, start: str, time: str) -> Studies:
    """`start` is the method that gives the weights before fine-tuning."""

    def checks(at: str) -> list[Check]:
        return [
            versus(
                "WiSE-FT beats fine-tuning",
                at,
                "wise",
                "erm",
                SHIFTED,
                paper="≈ +8.3 over five ImageNet shifts",
            ),
            versus("WiSE-FT beats its start", at, "wise", start, SHIFTED, paper="≈ +3.6"),
            versus("BANG beats WiSE-FT", at, "bang", "wise", SHIFTED),
            Check("FalseFalseTrue nets WiSE-FT a gain", [Cell(at, "wise", FALSE_FALSE_TRUE.title)]),
        ]

    each = [on_sets(name.capitalize(), SHIFT + name) for name in study.shift]
    studies = [study.of("erm", start, "wise", "bang")]
    return Studies(studies, [SHIFTED, CLEAN, *each, FALSE_FALSE_TRUE], checks, time)


_THEORY = Claim(
    name="diversification-theory",
    statement="Averaging models with different spurious features helps, averaging weights more "
    "than outputs, and an over-confident model spoils it.",
    small=Diversification("1 s"),
    paper=Diversification("1 s"),
)

_MULTICOLOR = Claim(
    name="multicolor-mnist",
    statement="Ensembles gain under shift with many spurious features, and not with one.",
    small=MultiColor(10, 5_000, "6 min"),
    paper=MultiColor(20, 10_000, "15 min"),
)

_BANG = Claim(
    name="bang-pacs",
    statement="Under shift, BANG beats WiSE-FT, which beats both its parents, and FalseFalseTrue "
    "explains much of the gain.",
    small=_bang(_PACS, "probe", "30 min"),
    paper=_bang(_IMAGENET, "wise:alpha=0", on_a_gpu("days, and 220 GB of disk,")),
)

CLAIMS = (_THEORY, _MULTICOLOR, _BANG, ZERO_SHOT)
