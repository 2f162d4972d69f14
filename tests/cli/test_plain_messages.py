"""The terminal and the report say only what applies, and say it once."""

import warnings
from collections import Counter

import pytest
import toys
from hub_toys import save_vision_model

import shiftproof
from shiftproof.api.public import public
from shiftproof.core.errors import unsaid, warn

pytestmark = pytest.mark.usefixtures("_blank_charts")


@pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
def test_a_study_of_one_probe_names_no_winner_and_no_optimiser(tmp_path, capsys):
    data, model = toys.write_folders(tmp_path / "photos", 60), save_vision_model(tmp_path / "dino")
    options = {"methods": "probe", "seeds": 1, "corruptions": "none", "device": "cpu"}
    results = shiftproof.compare(data, model=model, out=tmp_path / "out", **options)
    assert results["recommendation"]["reason"].startswith("probe scores ")
    shown = capsys.readouterr().err + (tmp_path / "out/report.html").read_text()
    assert "Model:" in shown
    assert [word for word in ("clear winner", "adamw", "Recipe") if word in shown] == []


def test_a_call_raises_each_warning_once_and_the_next_call_again():
    @public
    def inner():
        warn("odd")

    @public
    def outer():
        with unsaid():
            warn("held back at first")
        inner(), inner(), warn("odd"), warn("held back at first")

    with warnings.catch_warnings(record=True, action="always") as raised:
        outer(), outer()
    assert Counter(str(each.message) for each in raised) == {"odd": 2, "held back at first": 2}
