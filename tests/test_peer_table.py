"""The arithmetic of the table that holds `auto` against its peers."""

import math

from benchmarks.head_to_head.table import table


def test_each_shift_and_class_counts_the_same_and_the_lead_is_paired():
    def shifts(*rights, seconds):
        return [{"right": right.split(), "seconds": seconds} for right in rights]

    results = {
        "auto": shifts("11", "1111 0", seconds=90),
        "peer": shifts("00", "1111 0", seconds=None),
    }
    *_, ours, theirs = table(["a", "b"], results)
    assert ours == "| auto | 100.0 | 50.0 | **75.0** | – | 1.5 |"
    # On the second shift they differ on no image, so no resampling can move the lead.
    assert theirs == "| peer | 0.0 | 50.0 | **25.0** | +50.0 (+50.0 to +50.0) | – |"


def test_the_interval_is_the_binomial_one():
    results = {
        "auto": [{"right": ["10" * 200], "seconds": 1}],
        "peer": [{"right": ["1" * 400], "seconds": 1}],
    }
    *_, theirs = table(["a"], results)
    low, high = theirs.replace("−", "-").split("(")[1].split(")")[0].split(" to ")
    margin = 1.96 * 50 / math.sqrt(400)
    assert abs(float(low) + 50 + margin) < 0.4
    assert abs(float(high) + 50 - margin) < 0.4
