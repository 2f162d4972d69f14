"""What the labeller is asked, what it has answered, and which answers may measure."""

from collections.abc import Iterable

from shiftproof.app.live import LiveJob
from shiftproof.core.errors import InputError
from shiftproof.field.labelling.answers import CANT_TELL_CODE, UNLABELLED
from shiftproof.field.labelling.page import choices
from shiftproof.field.labelling.record import CHECK, REVIEW, TEACH
from shiftproof.field.labelling.spelling import CANT_TELL, NONE_OF_THESE

_FETCHED_AHEAD = 4
_MOST_HIDDEN = 50


class Labelling:
    def __init__(self, live: LiveJob) -> None:
        self._live, self._job, self._lock = live, live.job, live.job.labels_held
        self._listing = live.job.listing
        # The labelled rows whose guess has been shown. An earlier run's report may have shown any.
        self._revealed = set(self._listing.ledger.labels(blind=True))

    def answer(self, row: int, label: str | None, purpose: str) -> None:
        """None takes the answer back."""
        if purpose not in (CHECK, TEACH, REVIEW):
            raise InputError(f"The purpose must be {CHECK}, {TEACH} or {REVIEW}.")
        with self._lock:
            if label is None:
                self._job.withdraw(row)
            else:
                self._job.give(row, label, REVIEW if row in self._revealed else purpose)
        self._live.changed()

    def name_class(self, name: str, old: str | None) -> None:
        """Add it, or give it to the class `old`."""
        if old is None:
            self._job.add_class(name)
        else:
            self._job.rename_class(old, name)
        self._live.changed()

    def hidden(self) -> set[int]:
        """The rows that will measure next, and whose guess nobody may see until then."""
        checks = [row for row, purpose in self._job.asks() if purpose == CHECK]
        return set(checks[: min(_MOST_HIDDEN, (len(checks) + 1) // 2)])

    def reveal(self, rows: Iterable[int]) -> dict[int, str | None]:
        """Their labels, which are about to stand beside the model's guess."""
        with self._lock:
            marks, rows = self._listing.marks(), list(rows)
            self._revealed.update(row for row in rows if marks.blind[row] != UNLABELLED)
        names = dict(enumerate(marks.classes)) | {UNLABELLED: None, CANT_TELL_CODE: CANT_TELL}
        return {row: names.get(int(marks.codes[row]), NONE_OF_THESE) for row in rows}

    def state(self) -> dict[str, object]:
        """As labelling.js takes it. It has no guess."""
        with self._lock:
            ledger, asks, codes = (
                self._listing.ledger,
                self._job.asks(_FETCHED_AHEAD),
                self._listing.marks().codes,
            )
            labels, blind, classes = (
                ledger.labels(),
                ledger.labels(blind=True),
                self._listing.offered,
            )
        answers = [
            self._image(row, entry.purpose if entry.purpose == TEACH else CHECK)
            | {"label": labels.get(row, entry).label}
            for row, entry in blind.items()
        ]
        counts = (codes != UNLABELLED) & (codes != CANT_TELL_CODE)
        examples = {
            name: [f"examples/{index}/{at}" for at in range(len(pictures))]
            for index, (name, pictures) in enumerate(self._job.examples().items())
        }
        return {
            "choices": choices(classes, examples),
            "asks": [self._image(*ask) for ask in asks],
            "answers": answers,
            "done": int(counts.sum() - counts[list(blind)].sum()),
        }

    def _image(self, row: int, purpose: str) -> dict[str, object]:
        return {"id": row, "name": self._listing.source.names[row], "purpose": purpose}
