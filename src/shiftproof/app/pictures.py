"""The page's pictures: the job's own, their heat maps, and one that the user brings."""

import threading
from contextlib import nullcontext

from PIL import Image

from shiftproof.app.live import LiveJob
from shiftproof.core.errors import InputError
from shiftproof.data.decoding import UnreadableImageError, decode_bytes
from shiftproof.data.inputs import Item
from shiftproof.data.rasters import Picture
from shiftproof.evaluation.heatmaps import overlay
from shiftproof.evaluation.prediction import Prediction, Predictor
from shiftproof.field.labelling.page import for_browser

_FULL_SIDE, _HEATED_SIDE, _SMALL_SIDE = 4096, 2048, 320

Encoded = tuple[bytes, str]
"""A file's content and its media type."""


class Pictures:
    def __init__(self, live: LiveJob) -> None:
        self._live, self._source = live, live.job.listing.source
        self._one_at_a_time = nullcontext() if self._source.files else threading.Lock()

    def of_field(self, row: int, *, small: bool) -> Encoded:
        try:
            with self._one_at_a_time:
                picture = self._source.picture(row)
        except UnreadableImageError:  # A blank, which can be answered with "can't tell".
            picture = Image.new("L", (1, 1))
        return for_browser(picture, _SMALL_SIDE if small else _FULL_SIDE, "jpeg")

    def example(self, index: int, at: int) -> Encoded:
        of_class = list(self._live.job.examples().values())[index]
        return for_browser(of_class[at], _FULL_SIDE, "jpeg")

    def heated(self, row: int) -> Encoded:
        with self._one_at_a_time:
            loaded = self._source.load(row)
        return self._answer(self._source.names[row], loaded)[1][-1]

    def tried(self, name: str, content: bytes) -> tuple[Prediction, list[Encoded]]:
        return self._answer(name, decode_bytes(content, name))

    def _answer(self, name: str, loaded: Picture) -> tuple[Prediction, list[Encoded]]:
        """With the picture, plain and then under its heat map."""
        with self._live.networks:
            predictor = Predictor(self._live.outcome.model(), heatmaps=True)
            item = Item(name, lambda: loaded)
            [(_, picture, answer)] = predictor.answers(iter([item]), preview=_HEATED_SIDE)
        if picture is None or answer.heatmap is None:
            raise InputError(f"{name}: the model cannot read it ({answer.reason}).")
        shown = picture, overlay(picture, answer.heatmap)
        return answer, [for_browser(each, _HEATED_SIDE, "jpeg") for each in shown]
