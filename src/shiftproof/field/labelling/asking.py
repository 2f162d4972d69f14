"""What to label next, and the list and the page that ask for it."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from PIL import Image

from shiftproof.data.decoding import UnreadableImageError
from shiftproof.data.source import Source
from shiftproof.data.splits import choose_images
from shiftproof.field.images.listing import FieldListing, Integers, Marks
from shiftproof.field.labelling.answers import UNLABELLED
from shiftproof.field.labelling.page import MOST_IMAGES, Shown, write_page
from shiftproof.field.labelling.record import CHECK, TEACH
from shiftproof.field.labelling.to_label import Ask, stamp, write_list

FIRST_CHECKS = 20
_EXAMPLES_A_CLASS = 3
_MOST_EXAMPLES = 600
_EXAMPLE = (256, 256)

Examples = Mapping[str, Sequence[Image.Image]]


def asks(
    marks: Marks, order: Integers, chosen: Sequence[int] = (), most: int | None = None
) -> list[Ask]:
    """The open rows of the random `order`, and the `chosen` ones in turn with them."""
    teaching = [row for row in chosen if marks.codes[row] == UNLABELLED]
    checks = order[(marks.blind[order] == UNLABELLED) & ~np.isin(order, teaching)][:most].tolist()
    # Whoever stops after a few rows and goes on later gets the same alternation.
    first = int((marks.blind != UNLABELLED).sum()) % 2
    places = [(2 * at + 1 - first, Ask(row, CHECK)) for at, row in enumerate(checks)]
    places += [(2 * at + first, Ask(row, TEACH)) for at, row in enumerate(teaching)]
    return [ask for _, ask in sorted(places)[:most]]


def write_asks(
    folder: Path, listing: FieldListing, asked: Sequence[Ask], examples: Examples
) -> None:
    ledger, source = listing.ledger, listing.source
    listing.list_content = write_list(folder, ledger, asked, listing.list_content)
    one_at_a_time = nullcontext() if source.files else threading.Lock()

    def picture(position: int) -> Image.Image:
        try:
            with one_at_a_time:
                return source.picture(asked[position].row)
        except UnreadableImageError:  # Only the sample has been checked.
            return Image.new("L", _EXAMPLE)

    shown = [
        Shown(
            source.names[row],
            purpose,
            stamp(ledger, row),
            source.files[row] if source.files else None,
        )
        for row, purpose in asked[:MOST_IMAGES]
    ]
    done = int((listing.marks().codes >= 0).sum())
    write_page(
        folder, shown, picture, listing.offered, examples, done=done, later=len(asked) - len(shown)
    )


def examples_of(training: Source | None) -> Examples:
    if training is None or (labels := training.labels) is None:
        return {}
    each = max(1, min(_EXAMPLES_A_CLASS, _MOST_EXAMPLES // len(training.classes)))
    by_class = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    rows = np.concatenate([own[choose_images(labels[own], each, "examples")] for own in by_class])
    found: dict[int, Image.Image] = {}

    def load(position: int) -> None:
        found[position] = training.picture(int(rows[position])).copy()
        found[position].thumbnail(_EXAMPLE)

    training.subset(rows, "examples").visit(load)
    examples = defaultdict(list)
    for position in sorted(found):
        examples[training.classes[labels[rows[position]]]].append(found[position])
    return examples
