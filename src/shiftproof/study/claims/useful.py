"""The claims of USEFUL's paper, and its reviewers' questions."""

from dataclasses import replace

from shiftproof.study.claims.claim import Claim
from shiftproof.study.claims.studies import Studies, Study
from shiftproof.study.claims.useful_toy import Toy
from shiftproof.study.settings import TrainingOptions

_SMALL = TrainingOptions(model="slim-cnn", limit=12_000, epochs=10, batch_size=128)
_FEW_EPOCHS = replace(_SMALL, limit=20_000, epochs=4)
# The networks are the paper's. The recipe is ours: the usual one for them.
_PAPER = TrainingOptions(
    model="cifar-resnet18", epochs=200, batch_size=128, lr=0.1, weight_decay=5e-4, flip=True
)
_PAPER_RECIPE = {"schedule": "tenths", "nesterov": False, "shift": 4}
_GROUP_METHODS = (
    "erm",
    "balance:by=group",
    "groupdro",
    "dfr",
    "irm",
    "useful",
    "useful:guard=false",
    "jtt",
    "eiil",
)


def _accuracy_study(
    name: str, data: str, training: TrainingOptions, sam: str, useful: str
) -> Study:
    """{SGD, SAM} × {with, without USEFUL} × {with, without TrivialAugment}, and the rivals."""
    bases = (sam, "trivialaugment", f"{sam}+trivialaugment")
    at_random = f"{useful}:select=random"
    joined = [(f"{base}+{useful}", base) for base in bases]
    methods = ("erm", useful, at_random, *(m for pair in joined for m in reversed(pair)))
    return Study(
        name=name,
        data=data,
        methods=(*methods, "jtt", "eiil"),
        pairs=(*joined, (useful, at_random)),
        training=training,
    )


def _with_equal_costs(study: Study) -> Study:
    """Plain runs of about the cost of useful, of sam, and of both."""
    controls = {"useful": "erm:epochs=14", "sam": "erm:epochs=20", "sam+useful": "erm:epochs=27"}
    methods, pairs = (*study.methods, *controls.values()), (*study.pairs, *controls.items())
    return replace(study, methods=methods, pairs=pairs)


def _as_in_the_paper(data: str, epoch: int | None = None, model: str = "cifar-resnet18") -> Study:
    """The paper's separating epoch, where we know it, and no guard."""
    useful = "useful:guard=false" + (f":epoch={epoch}" if epoch else "")
    training = replace(_PAPER, model=model)
    study = _accuracy_study(f"{data}-useful-paper", data, training, "sam:rho=0.1", useful)
    return replace(study, recipe=_PAPER_RECIPE)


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
        [_with_equal_costs(_accuracy_study("cifar10-12k", "cifar10", _SMALL, "sam", "useful"))],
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
                training=replace(_FEW_EPOCHS, alter="spurious-colour"),
                goal="worst-group",
            ),
            # What the worst group scores where colour tells nothing: the loss to be repaired.
            Study(
                name="cifar10-random-colour",
                data="cifar10",
                methods=("erm",),
                training=replace(_FEW_EPOCHS, alter="spurious-colour:agreement=0.5"),
                goal="worst-group",
            ),
        ],
        "1 h",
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
