"""Each method against its plain control on real shifts."""

from shiftproof.claims.checks import Cell, Check, versus
from shiftproof.claims.claim import Claim
from shiftproof.claims.shifts.experiment import (
    FIELD,
    LABELLED,
    LOST,
    RESCUED,
    STEPS,
    OnShifts,
)
from shiftproof.claims.shifts.joining import Joined
from shiftproof.claims.shifts.training import Trained
from shiftproof.field.members.planning import BEST, DINO
from shiftproof.fitting.options import TrainingOptions

# Each of these costs four passes over the training images, USEFUL's warm-up included.
_SAM, _USEFUL = "sam:epochs=2", "useful:steps=equal:epochs=3"
_SOUP = "soup:members=2:epochs=2"
_BLOCKS = Trained(
    name="blocks",
    what="the last block of DINOv2 at 224 px for 4 epochs",
    training=TrainingOptions(model=DINO.name, blocks=1, epochs=4, limit=160),
    methods=("erm", "probe", "wise", "bang", _SOUP, _SAM, _USEFUL),
    seeds=4,
)

# An epoch of either method costs about a third more than a plain one.
_PLAIN, _FORDE = "ensemble:frozen=true", "forde:frozen=true:epochs=30"
_ANCHOR = "anchor:frozen=true+ensemble:frozen=true:epochs=30"
_UNMASKED = _ANCHOR.replace("anchor", "anchor:mask=0")  # Masking needs more references than these.
_HEADS = Trained(
    name="heads",
    what="four heads on the frozen DINOv2 for 40 epochs",
    training=TrainingOptions(model=DINO.name, epochs=40, limit=160),
    methods=(_PLAIN, _FORDE, _ANCHOR, _UNMASKED),
    seeds=5,
)

_JOINED = Joined("joined", [each.name for each in BEST], seeds=5)

_SIX = ("aerial", "blood", "cracks", "maize", "office", "pacs")


def _against_controls() -> list[Check]:
    *fewer, every = _JOINED.methods
    alone, pairs = fewer[: len(BEST)], fewer[len(BEST) :]
    contests = [
        ("WiSE-FT beats fine-tuning", _BLOCKS.name, "wise", "erm"),
        ("BANG beats fine-tuning", _BLOCKS.name, "bang", "erm"),
        ("A soup beats fine-tuning", _BLOCKS.name, _SOUP, "erm"),
        ("SAM beats fine-tuning", _BLOCKS.name, _SAM, "erm"),
        ("USEFUL beats fine-tuning", _BLOCKS.name, _USEFUL, "erm"),
        ("FoRDE beats plain heads", _HEADS.name, _FORDE, _PLAIN),
        ("Anchoring beats plain heads", _HEADS.name, _ANCHOR, _PLAIN),
        ("Anchoring without masking beats plain heads", _HEADS.name, _UNMASKED, _PLAIN),
        *((f"Joined backbones beat {one}", _JOINED.name, every, one) for one in alone),
    ]
    return [
        *(
            versus(f"{text}, with {column.title.lower()}", at, method, control, column)
            for text, at, method, control in contests
            for column in (FIELD, LABELLED)
        ),
        *(
            Check(
                f"FalseFalseTrue nets {joined} a gain",
                [Cell(_JOINED.name, joined, RESCUED.title)],
                [Cell(_JOINED.name, joined, LOST.title)],
            )
            for joined in (*pairs, every)
        ),
    ]


CLAIMS = (
    Claim(
        name="real-shifts",
        statement="Our own question: on real shifts, does each method beat its plain control at "
        "equal cost, with no labels from the field and with 20? Do joined backbones beat each "
        "alone, as the paper on diversification predicts?",
        small=OnShifts(
            [_BLOCKS, _HEADS, _JOINED],
            {trial.name: _SIX for trial in (_BLOCKS, _HEADS, _JOINED)},
            [FIELD, LABELLED, STEPS, RESCUED, LOST],
            _against_controls(),
            "2 h",
        ),
    ),
)
