"""The claims of USEFUL's paper, and its reviewers' questions."""

from dataclasses import replace

from shiftproof.study.claims.claim import Claim
from shiftproof.study.claims.studies import Studies, Study
from shiftproof.study.claims.useful_toy import Toy
from shiftproof.study.settings import TrainingOptions

_SMALL = TrainingOptions(model="slim-cnn", limit=12_000, epochs=10, batch_size=128)
# The networks are the paper's. The recipe is ours: the usual one for them.
_PAPER = TrainingOptions(
    model="cifar-resnet18", epochs=200, batch_size=128, lr=0.1, weight_decay=5e-4, flip=True
)
_PAPER_RECIPE = {"schedule": "tenths", "nesterov": False, "shift": 4}
_GROUP_METHODS = ("erm", "balance:by=group", "groupdro", "dfr", "irm", "useful", "jtt", "eiil")


def _accuracy_methods(sam: str, useful: str) -> tuple[str, ...]:
    plain = ("erm", sam, useful, f"{sam}+{useful}")
    augmented = ("trivialaugment", *(f"{method}+trivialaugment" for method in plain[1:]))
    return *plain, f"{useful}:select=random", *augmented, "jtt", "eiil"


def _as_in_the_paper(data: str, epoch: int | None = None, model: str = "cifar-resnet18") -> Study:
    """The paper's separating epoch, where we know it, and no guard."""
    useful = "useful:guard=false" + (f":epoch={epoch}" if epoch else "")
    return Study(
        name=f"{data}-useful-paper",
        data=data,
        methods=_accuracy_methods("sam:rho=0.1", useful),
        training=replace(_PAPER, model=model),
        recipe=_PAPER_RECIPE,
    )


_TOY = Claim(
    name="useful-toy",
    statement="The fast feature is learned first, SAM narrows the gap, and clustering finds the "
    "examples that lack it.",
    small=Toy(5, "1 min"),
    paper=Toy(20, "3 min"),
)

_ACCURACY = Claim(
    name="useful-accuracy",
    statement="USEFUL improves SGD and SAM, with and without TrivialAugment, and beats a random "
    "choice of examples. Do JTT and EIIL?",
    small=Studies(
        [
            Study(
                name="cifar10-12k",
                data="cifar10",
                # The last three spend what useful, sam and both spend.
                methods=(
                    *_accuracy_methods("sam", "useful"),
                    *(f"erm:epochs={epochs}" for epochs in (14, 20, 27)),
                ),
                training=_SMALL,
            )
        ],
        "2.5 h",
    ),
    paper=Studies(
        [
            _as_in_the_paper("cifar10", epoch=8),
            _as_in_the_paper("cifar100", epoch=20, model="cifar-resnet34"),
            *map(_as_in_the_paper, ("stl10", "cinic10", "tiny-imagenet")),
        ],
        "about a week on a GPU (not measured)",
    ),
)

_GROUPS = Claim(
    name="useful-groups",
    statement="USEFUL raises worst-group accuracy, beside JTT, EIIL, group DRO, IRM and DFR.",
    small=Studies(
        [
            Study(
                name="cifar10-spurious-colour",
                data="cifar10",
                methods=_GROUP_METHODS,
                training=replace(_SMALL, limit=20_000, epochs=4, alter="spurious-colour"),
                goal="worst-group",
            )
        ],
        "40 min",
    ),
    paper=Studies(
        [
            Study(
                name="waterbirds",
                data="waterbirds",
                methods=_GROUP_METHODS,
                training=TrainingOptions(model="resnet50.a1_in1k", pretrained=True, epochs=30),
                goal="worst-group",
            )
        ],
        "a few hours on a GPU (not measured)",
    ),
)

_LIMITS = Claim(
    name="useful-limits",
    statement="Does USEFUL fail with wrong labels, with a long tail, or when every image has an "
    "easy feature?",
    small=Studies(
        [
            Study(
                name="cifar10n",
                data="cifar10n",
                test="cifar10",
                methods=("erm", "useful", "useful:guard=false"),
                training=_SMALL,
            ),
            Study(
                name="cifar10-long-tail",
                data="cifar10",
                methods=("erm", "balance", "useful", "useful:per_class=false"),
                training=replace(_SMALL, limit=30_000, alter="long-tail"),
            ),
            Study(
                name="cifar10-pasted-digit",
                data="cifar10",
                methods=("erm", "useful"),
                training=replace(_SMALL, epochs=4, alter="pasted-digit"),
            ),
        ],
        "45 min",
    ),
)

CLAIMS = (_TOY, _ACCURACY, _GROUPS, _LIMITS)
