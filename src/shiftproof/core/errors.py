"""What the user is told when their input is at fault."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the file or setting, the cause and the remedy."""


class InputWarning(UserWarning):
    """The work goes on, but the input has a flaw that may affect the results."""


def warn(message: str) -> None:
    """Raise an `InputWarning`. A study also repeats it in its report."""
    warnings.warn(message, InputWarning, stacklevel=2)


@contextmanager
def collected_warnings(already: Iterable[str] = ()) -> Iterator[list[str]]:
    """Yield a list that gathers the block's input warnings. Each is also shown, once."""
    messages = list(already)
    show = warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if category is InputWarning:
            if str(message) in messages:
                return
            messages.append(str(message))
        show(message, category, *rest)

    with warnings.catch_warnings():
        warnings.showwarning = collect  # type: ignore[assignment]
        yield messages


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return " (did you mean 'cat'?)" for the nearest choice, or "" if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[close[0]]!r}?)" if close else ""
