"""The claims of the paper on spurious feature diversification, and of WiSE-FT."""

from shiftproof.study.claims.claim import Claim
from shiftproof.study.claims.diversification import Diversification
from shiftproof.study.claims.multicolor import MultiColor
from shiftproof.study.claims.studies import Studies, Study
from shiftproof.study.settings import TrainingOptions

_ZERO_SHOT = "wise:alpha=0"


def _pacs(name: str, model: str) -> Study:
    """The default recipe of a CPU, fixed so that a GPU runs the same."""
    return Study(
        name=f"pacs-{name}",
        data="pacs-photo",
        shift={domain: f"pacs-{domain}" for domain in ("art", "cartoon", "sketch")},
        shifted_images=600,
        methods=("erm", "probe", "wise", "bang"),
        pairs=(("wise", "probe"), ("bang", "probe"), ("bang", "wise")),
        training=TrainingOptions(model=model, pretrained=True, size=112, limit=640, epochs=3),
        goal=None,
    )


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
    small=MultiColor(10, 5_000, "3 min"),
    paper=MultiColor(20, 10_000, "8 min"),
)

_BANG = Claim(
    name="bang-pacs",
    statement="Under shift, BANG beats WiSE-FT, which beats both its parents, and FalseFalseTrue "
    "explains much of the gain.",
    small=Studies(
        [_pacs("dinov2", "hf:facebook/dinov2-small"), _pacs("resnet18", "resnet18.a1_in1k")],
        "45 min",
    ),
    paper=Studies(
        [
            Study(
                name="imagenet-clip",
                data="imagenet",
                shift={name: f"imagenet-{name}" for name in ("v2", "r", "a", "sketch")},
                methods=("erm", _ZERO_SHOT, "wise", "bang"),
                pairs=(("wise", _ZERO_SHOT), ("bang", "wise")),
                training=TrainingOptions(
                    model="hf:openai/clip-vit-base-patch32", epochs=10, batch_size=512, lr=3e-5
                ),
                goal=None,
            )
        ],
        "days on a GPU, with 220 GB of disk (not measured)",
    ),
)

CLAIMS = (_THEORY, _MULTICOLOR, _BANG)
