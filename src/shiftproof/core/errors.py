"""What the user is told when their input is at fault."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """The input cannot be used. The message names the file or setting, the cause and the remedy."""


class InputWarning(UserWarning):
    """The work goes on, but the input has a flaw that may affect the results."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_raised: ContextVar[set[str] | None] = ContextVar("raised", default=None)


def warn(message: str) -> None:
    """Raise an `InputWarning`. A study also repeats it in its report."""
    if (collected := _collected.get()) is not None:
        if message in collected:
            return
        collected.append(message)
    if (raised := _raised.get()) is not None:
        if message in raised:
            return
        raised.add(message)
    warnings.warn(message, InputWarning, stacklevel=2)


@contextmanager
def warning_once(*, afresh: bool = False) -> Iterator[None]:
    """The block raises no warning twice. Unless `afresh`, it shares that with a block around it."""
    raised = _raised.get()
    token = _raised.set(set() if raised is None or afresh else raised)
    try:
        yield
    finally:
        _raised.reset(token)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list of the block's input warnings, each once, whatever Python's filters hide."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


@contextmanager
def unsaid() -> Iterator[list[str]]:
    """Yield a list of the block's input warnings, of which the user sees none."""
    with (
        warnings.catch_warnings(action="ignore", category=InputWarning),
        warning_once(afresh=True),
        collected_warnings() as held,
    ):
        yield held


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return " (did you mean 'cat'?)" for the nearest choice, or "" if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[close[0]]!r}?)" if close else ""
