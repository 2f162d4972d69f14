"""Only random, unseen rows measure, and a unit counts once."""

from dataclasses import replace

import pytest
import torch
from scipy.stats import binomtest

from shiftproof.evaluation.evidence import Evidence


def exact(hits, count):
    return tuple(binomtest(hits, count).proportion_ci())


def unseen(units):
    return Evidence.of(units, seen=torch.zeros(len(units), dtype=torch.bool))


def test_a_unit_that_the_model_has_seen_is_left_out_whole():
    units, seen = torch.tensor([0, 0, 1, 2, 2]), torch.tensor([False, True, False, False, False])
    evidence = Evidence.of(units, seen=seen, drawn=torch.tensor([4, 0, 2]))
    assert (evidence.rows.tolist(), evidence.left_out) == ([4, 2], 1)


def test_with_no_row_there_is_no_figure():
    hits = torch.ones(3, dtype=torch.bool)
    assert Evidence.of(torch.arange(3), seen=hits).rate(hits) is None


def test_ten_frames_of_each_clip_tell_no_more_than_one():
    units = torch.arange(90) // 10
    assert unseen(units).rate(units < 7) == pytest.approx((7 / 9, *exact(7, 9)))
    assert sorted(units[unseen(units).independent].tolist()) == list(range(9))


def test_an_unknown_counts_as_a_miss_below_and_as_a_hit_above():
    rows = torch.arange(20)
    found = replace(unseen(rows), unknown=5).rate(rows < 16)
    assert found == pytest.approx((0.8, exact(16, 25)[0], exact(21, 25)[1]))
