"""The field beside the model's guesses: its mistakes, the suspect labels, and each class."""

from typing import NamedTuple

import numpy as np

from shiftproof.app.labelling import Labelling
from shiftproof.core.text import counted
from shiftproof.evaluation.suspects import FILE
from shiftproof.field.results.outcome import Outcome


class _Group(NamedTuple):
    """`images` are positions among those that were read."""

    title: str
    about: str
    images: list[int]


def gallery(outcome: Outcome, labelling: Labelling, key: str, most: int) -> dict[str, object]:
    """The first images of one group, as review.js takes them. With no such group, of the first."""
    assert outcome.field is not None
    rows, said = outcome.field.rows, outcome.solution.said
    groups = _groups(outcome, labelling.hidden())
    if key not in groups:
        key = next((each for each, group in groups.items() if group.images), "0")
    shown = groups[key].images[: max(most, 0)]
    labels = labelling.reveal(rows[shown].tolist())
    return {
        "groups": [{"key": k, "title": x.title, "count": len(x.images)} for k, x in groups.items()],
        "group": key,
        "about": groups[key].about,
        "more": len(shown) < len(groups[key].images),
        "images": [
            {
                "id": row,
                "name": outcome.field.listing.source.names[row],
                "label": label,
                "guess": outcome.classes[int(said.log_probabilities[at].argmax())],
                "confidence": float(said.confidence[at]),
                "abstains": bool(said.abstain[at]),
            }
            for at, (row, label) in zip(shown, labels.items(), strict=True)
        ],
    }


def _groups(outcome: Outcome, hidden: set[int]) -> dict[str, _Group]:
    assert outcome.field is not None
    rows, said, answers = outcome.field.rows, outcome.solution.said, outcome.answers
    guesses = said.log_probabilities.argmax(dim=1).numpy()
    may_show = ~np.isin(rows, list(hidden))
    doubtful = said.confidence[: len(rows)].argsort(stable=True).numpy()
    doubtful = doubtful[may_show[doubtful]]
    is_mistake = (
        np.isin(doubtful, answers.random.rows) & (guesses != answers.blind.numpy())[doubtful]
    )
    suspects = outcome.suspects()
    at_home = sum(not each.in_field for each in suspects)
    groups = {
        "mistakes": _Group(
            "Mistakes",
            "The randomly drawn images that it gets wrong, the most confident first.",
            doubtful[is_mistake][::-1].tolist(),
        ),
        "suspects": _Group(
            "Suspect labels",
            "Labels for which the model finds another class likelier, the most suspect first."
            + f" Once you save, {FILE} also lists {counted(at_home, 'training image')}."
            * bool(at_home),
            [each.row for each in suspects if each.in_field and may_show[each.row]],
        ),
    }
    about = "The images that it takes for this class, the most doubtful first."
    about += " Those that you will be asked for next are left out." * bool(hidden)
    for index, name in enumerate(outcome.classes):
        own = doubtful[guesses[doubtful] == index].tolist()
        groups[str(index)] = _Group(f"Taken for {name}", about, own)
    return groups
