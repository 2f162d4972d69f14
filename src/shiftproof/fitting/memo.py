"""Work that several runs of a study need, done once."""

import time
from collections.abc import Callable, Hashable
from typing import Any

Store = dict[Hashable, tuple[Any, float]]
"""Each result, and the seconds that it took."""


class SharedWork:
    """One run's use of the store.

    Attributes:
        saved_seconds: What the run would have spent alone. Its cost includes this, or the order
            of the runs would decide which method looks cheap. It also holds what the run had
            spent before it was stopped.
        images_paid_for: The digests of the images whose cached features that cost includes.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._used: set[Hashable] = set()
        self.saved_seconds = 0.0
        self.images_paid_for: set[bytes] = set()

    def __call__(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self._store:
            started = time.perf_counter() + self.saved_seconds  # It may use shared work itself.
            result = compute()
            self._store[key] = result, time.perf_counter() + self.saved_seconds - started
        elif key not in self._used:
            self.saved_seconds += self._store[key][1]
        self._used.add(key)
        return self._store[key][0]
