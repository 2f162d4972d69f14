"""This process's place among those that `torchrun` started. Needs no PyTorch."""

import os
from typing import NamedTuple


class Place(NamedTuple):
    rank: int = 0
    rank_on_machine: int = 0
    processes: int = 1


def launched_as() -> Place:
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE")
    values = [os.environ.get(name, "") for name in names]
    return Place(*map(int, values)) if all(map(str.isdecimal, values)) else Place()
