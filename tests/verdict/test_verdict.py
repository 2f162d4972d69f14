import json
import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from shiftproof.core.errors import InputError
from shiftproof.verdict import Criteria, GroundTruth, Outcome, check_goal, judge

IMAGES = 10_000


def truth(images, *, labels=None, units=None, groups=None):
    return GroundTruth(
        labels=np.zeros(images, dtype=int) if labels is None else np.asarray(labels),
        units=np.arange(images) if units is None else np.asarray(units),
        groups=None if groups is None else np.asarray(groups),
    )


def runs(method, answers, *, seconds=10.0, seeds=None):
    """`answers` is (seeds, images) for the test set, or such a table for each set's name."""
    tables = answers if isinstance(answers, dict) else {"test": answers}
    return [
        Outcome(
            method=method,
            seed=seed,
            model=f"{method}/{seed}",
            total_seconds=seconds,
            validation_accuracy=0.5,
            validation_nll=1.0,
            correct={name: np.asarray(table[row]) for name, table in tables.items()},
        )
        for row, seed in enumerate(seeds or range(len(tables["test"])))
    ]


def method(name, gain=0.0, *, clean=0.0, seconds=10.0, seeds=(0, 1, 2), churn=0):
    """Runs exactly `gain` above 50% on a shifted set. `churn` widens the interval."""
    order = np.arange(IMAGES)
    shifted = np.roll(order < round((0.5 + gain) * IMAGES), churn)
    test = order < round((0.8 + clean) * IMAGES)
    tables = {"test": [test] * len(seeds), "shift/night": [shifted] * len(seeds)}
    return runs(name, tables, seconds=seconds, seeds=seeds)


def judged(*methods, sets=None, **criteria):
    sets = sets or {"test": truth(IMAGES), "shift/night": truth(IMAGES)}
    outcomes = [run for each in methods for run in each]
    result = judge(outcomes, sets, baseline="erm", criteria=Criteria(**criteria))
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    reason = result["recommendation"]["reason"]
    assert reason.endswith(".")
    assert ". " not in reason
    has_rivals = any(each["gain"] is not None for each in result["verdict"]["methods"])
    is_open = has_rivals and not result["recommendation"]["clear"]
    assert reason.startswith("No clear winner: ") == is_open
    return result


def row(result, name):
    return next(each for each in result["verdict"]["methods"] if each["method"] == name)


def half_width(result, name):
    return row(result, name)["high"] - row(result, name)["gain"]


def winner(result):
    return result["recommendation"]["method"], result["recommendation"]["clear"]


def reason(result):
    return result["recommendation"]["reason"]


def notes(result):
    return " ".join(result["verdict"]["notes"])


def residual_variance(table):
    residuals = table - table.mean(axis=0) - table.mean(axis=1)[:, None] + table.mean()
    return (residuals**2).sum() / ((table.shape[0] - 1) * (table.shape[1] - 1))


def textbook_half_width(tables, rival):
    """The formula of docs/verdict.md, on equally large (methods, seeds, images) tables."""
    methods, seeds, units = tables[0].shape
    scores = np.mean([table.mean(axis=2) for table in tables], axis=0)
    gains = [table[rival] - table[0] for table in tables]
    a = max((scores[rival] - scores[0]).var(ddof=1), 2 * residual_variance(scores)) / seeds
    b = sum(d.mean(axis=0).var(ddof=1) / units for d in gains) / len(tables) ** 2
    c = sum(residual_variance(d) / (seeds * units) for d in gains) / len(tables) ** 2
    freedoms = [(methods - 1) * (seeds - 1), units * len(tables) - 1]
    t1, t2 = stats.t.ppf(1 - 0.025 / (methods - 1), freedoms)
    return math.sqrt(t1**2 * max(a - c, 0) + t2**2 * b)


def random_answers(seed, methods=2, seeds=3, images=200):
    rng = np.random.default_rng(seed)
    return (rng.random((methods, seeds, images)) < rng.uniform(0.6, 0.8, (methods, seeds, 1))) * 1.0


def pair(answers, sets, **criteria):
    return judged(runs("erm", answers[0]), runs("new", answers[1]), sets=sets, **criteria)


class TestIntervals:
    def test_worked_value(self):
        answers = [["10010", "10000", "11000"], ["11010", "11110", "11000"]]
        answers = [[[int(bit) for bit in run] for run in each] for each in answers]
        result = pair(answers, {"test": truth(5)})
        assert row(result, "new")["gain"] == pytest.approx(0.266667, abs=1e-6)
        assert half_width(result, "new") == pytest.approx(0.728909, abs=1e-6)
        assert [row(result, "erm")[key] for key in ("gain", "low", "high")] == [None] * 3

    @pytest.mark.parametrize("seed", range(4))
    @pytest.mark.parametrize("names", [["test"], ["shift/a", "shift/b"]])
    def test_many_methods_and_sets_follow_the_formula(self, seed, names):
        tables = [random_answers([seed, i], methods=4, seeds=5) for i in range(len(names))]
        by_name = {"test": tables[0], **dict(zip(names, tables, strict=True))}
        methods = [
            runs(name, {key: table[m] for key, table in by_name.items()})
            for m, name in enumerate(["erm", "1", "2", "3"])
        ]
        result = judged(*methods, sets={name: truth(200) for name in by_name})
        for m in (1, 2, 3):
            assert half_width(result, str(m)) == pytest.approx(textbook_half_width(tables, m))

    def test_copies_within_a_unit_add_no_evidence(self):
        answers = random_answers(0)
        copies = truth(800, units=np.tile(np.arange(200) * 7, 4))
        result = pair(np.tile(answers, 4), {"test": copies})
        assert half_width(result, "new") == pytest.approx(textbook_half_width([answers], 1))

    def test_uneven_units_keep_the_per_image_accuracy(self):
        result = judged(runs("erm", [[1, 1, 1, 0]]), sets={"test": truth(4, units=[0, 0, 0, 1])})
        assert row(result, "erm")["score"] == 0.75

    def test_a_single_unit_proves_nothing(self):
        result = pair([np.zeros((3, 50)), np.ones((3, 50))], {"test": truth(50, units=[4] * 50)})
        assert winner(result) == ("new", False)
        assert row(result, "new")["low"] is None
        assert "more seeds would not help" in notes(result)

    @pytest.mark.parametrize("images", [2, 5, 6, 20])
    def test_a_clean_sweep_is_proven_when_the_sign_test_proves_it(self, images):
        result = pair([np.zeros((3, images)), np.ones((3, images))], {"test": truth(images)})
        assert winner(result) == ("new", stats.binomtest(images, images).pvalue < 0.05)

    def test_identical_predictions_prove_nothing(self):
        result = judged(method("twin"), method("erm"))
        assert winner(result) == ("erm", False)
        assert row(result, "twin")["gain"] == 0
        assert half_width(result, "twin") == pytest.approx(-math.log(0.025) / IMAGES, rel=1e-3)

    @pytest.mark.parametrize("seeds", [(0,), (0, 1)])
    def test_too_few_seeds_prove_nothing(self, seeds):
        result = judged(method("erm", seeds=seeds), method("new", 0.3, seeds=seeds))
        assert winner(result) == ("new", False)
        assert (row(result, "new")["low"] is None) == (len(seeds) == 1)
        assert "cannot prove a gain" in reason(result)
        assert "at least 3 finished seeds" in notes(result)


class TestGoals:
    @pytest.mark.parametrize(
        ("names", "goal", "scored"),
        [
            (["test", "corrupted", "shift/a", "shift/b"], None, ["shift/a", "shift/b"]),
            (["test", "corrupted"], None, ["corrupted"]),
            (["test"], None, ["test"]),
            (["test", "shift/a", "shift/b"], "b", ["shift/b"]),
            (["test", "shift/a", "shift/b"], "shift/b", ["shift/b"]),
            (["test", "shift/test"], "test", ["test"]),
            (["test", "shift/test"], "shift/test", ["shift/test"]),
            (["test", "corrupted", "shift/a"], "corrupted", ["corrupted"]),
            (["test", "corrupted"], "balanced", ["corrupted"]),
            (["test", "shift/a", "shift/grouped"], "worst-group", ["shift/grouped"]),
            (["test", "shift/a"], "worst-group", ["test"]),
            (["test", "corrupted"], "worst-group", ["test"]),
        ],
    )
    def test_sets_that_are_scored(self, names, goal, scored):
        grouped = ("test", "corrupted", "shift/grouped")
        sets = {name: truth(2, groups=[0, 1] if name in grouped else None) for name in names}
        result = judged(runs("erm", {name: [[1, 0]] for name in names}), sets=sets, goal=goal)
        assert result["verdict"]["sets"] == scored
        assert result["verdict"]["stand_in"] == (scored == ["corrupted"])

    def test_sets_weigh_the_same_whatever_their_size(self):
        answers = {"test": [[1]], "shift/a": [[1]], "shift/b": [[0, 0, 0]]}
        sets = {"test": truth(1), "shift/a": truth(1), "shift/b": truth(3)}
        assert row(judged(runs("erm", answers), sets=sets), "erm")["score"] == 0.5

    def test_balanced_matches_scikit_learn(self):
        rng = np.random.default_rng(0)
        labels = rng.choice([0, 2, 5], 300, p=[0.8, 0.15, 0.05])
        predicted = rng.choice([0, 2, 5], 300, p=[0.8, 0.15, 0.05])
        sets = {"test": truth(300, labels=labels)}
        result = judged(runs("erm", [predicted == labels]), sets=sets, goal="balanced")
        expected = balanced_accuracy_score(labels, predicted)
        assert row(result, "erm")["score"] == pytest.approx(expected)

    def test_worst_group_is_judged_as_that_group_alone(self):
        answers = random_answers(1)
        padded = np.concatenate([np.ones((2, 3, 500)), answers], axis=2)
        sets = {"test": truth(700, groups=[0] * 500 + [3] * 200)}
        result = pair(padded, sets, goal="worst-group")
        assert row(result, "new")["score"] == pytest.approx(answers[1].mean())
        assert half_width(result, "new") == pytest.approx(textbook_half_width([answers], 1))

    def test_each_run_has_its_own_worst_group(self):
        sets = {"test": truth(4, groups=[0, 0, 1, 1])}
        result = judged(runs("erm", [[1, 1, 1, 0], [0, 0, 1, 1]]), sets=sets, goal="worst-group")
        assert row(result, "erm")["score"] == 0.25

    @pytest.mark.parametrize(
        ("goal", "message"),
        [
            ("nihgt", "did you mean 'night'"),
            ("worst-group", "needs groups"),
            ("corrupted", "needs"),
        ],
    )
    def test_a_goal_that_cannot_be_scored_is_refused(self, goal, message):
        with pytest.raises(InputError, match=f"{message}.*Choose from: test, night, balanced.$"):
            check_goal(goal, {"test": truth(2), "shift/night": truth(2)})


class TestRecommendation:
    def test_a_proven_gain_is_recommended(self):
        result = judged(method("erm"), method("new", 0.05, clean=-0.004, seconds=13))
        assert reason(result) == (
            "Use new: it scores 5.0 points above erm (95% interval +4.6 to +5.4) in accuracy on "
            "the shifted set 'night', with clean accuracy 0.4 points lower and 1.3 times the "
            "training time."
        )

    @pytest.mark.parametrize(("gain", "expected"), [(0.06, "cheap"), (0.0601, "dear")])
    def test_the_cheapest_within_a_point_wins(self, gain, expected):
        result = judged(method("erm"), method("dear", gain, seconds=40), method("cheap", 0.05))
        assert winner(result) == (expected, True)
        assert ("dear scores 1.0 points more" in reason(result)) == (expected == "cheap")

    def test_costs_within_five_percent_go_to_the_higher_score(self):
        result = judged(method("erm"), method("a", 0.05), method("b", 0.055, seconds=10.4))
        assert winner(result) == ("b", True)

    @pytest.mark.parametrize(("seconds", "expected"), [(9.7, "erm"), (9.0, "new")])
    def test_with_nothing_proven_equal_costs_go_to_the_baseline(self, seconds, expected):
        result = judged(method("erm"), method("new", 0.005, churn=2000, seconds=seconds))
        assert winner(result) == (expected, False)
        assert f"could be chance; meanwhile use {expected}" in reason(result)

    @pytest.mark.parametrize("seed", range(5))
    @pytest.mark.parametrize("scale", [0.001, 0.1, 0.9])
    def test_a_tie_in_runs_of_under_a_second_goes_to_the_baseline(self, seed, scale):
        seconds = np.random.default_rng(seed).uniform(0.05, 1, 3) * scale
        timed = zip(["a", "erm", "b"], seconds.tolist(), strict=True)
        assert winner(judged(*(method(name, seconds=own) for name, own in timed))) == ("erm", False)

    @pytest.mark.parametrize(("seconds", "expected"), [(80, "erm"), (60, "twin")])
    def test_in_a_tie_only_a_far_cheaper_rival_wins(self, seconds, expected):
        result = judged(method("erm", seconds=100), method("twin", seconds=seconds))
        assert winner(result) == (expected, False)

    def test_one_slow_run_does_not_decide(self):
        erm = [method("erm", seconds=own, seeds=(s,)) for s, own in enumerate([90, 10, 10])]
        assert winner(judged(*erm, method("new", -0.005, seconds=11))) == ("erm", False)

    def test_in_short_runs_the_higher_proven_gain_wins(self):
        rivals = method("a", 0.05, seconds=0.1), method("b", 0.055, seconds=0.6)
        assert winner(judged(method("erm"), *rivals)) == ("b", True)

    def test_a_proven_gain_beats_a_higher_unproven_one(self):
        result = judged(method("erm"), method("sure", 0.004), method("unsure", 0.018, churn=4000))
        assert winner(result) == ("sure", True)
        assert "unsure scores higher than sure" in notes(result)

    @pytest.mark.parametrize(
        ("rival", "criteria", "cause"),
        [
            ({"clean": -0.0201}, {}, "loses 2.01 points of clean accuracy (the limit is 2)"),
            ({"seconds": 40}, {"max_cost": 0.5}, "takes 4.0 times the baseline's training time"),
        ],
    )
    def test_a_limit_rules_out_a_proven_gain_and_says_so(self, rival, criteria, cause):
        result = judged(method("erm"), method("new", 0.1, **rival), **criteria)
        assert winner(result) == ("erm", False)
        assert (row(result, "new")["status"], row(result, "new")["eligible"]) == ("helps", False)
        assert cause in reason(result)
        assert f"new would have been recommended, but it {cause}" in notes(result)

    def test_a_method_exactly_at_the_limits_is_eligible(self):
        result = judged(method("erm"), method("new", 0.1, clean=-0.02, seconds=20), max_cost=2)
        assert winner(result) == ("new", True)

    def test_a_method_that_hurts_is_named(self):
        result = judged(method("erm"), method("new", -0.05))
        assert winner(result) == ("erm", False)
        assert row(result, "new")["status"] == "hurts"
        assert "new hurts: it scores 5.0 points below erm" in notes(result)

    def test_the_advice_follows_the_larger_noise(self):
        steady = judged(method("erm"), method("new", 0.01, churn=2000))
        assert "More labelled images would do more" in notes(steady)
        erratic = [method("new", gain, seeds=(s,)) for s, gain in enumerate([-0.05, 0.03, 0.08])]
        assert "More seeds would do more" in notes(judged(method("erm"), *erratic))

    def test_the_model_is_the_best_seed_on_validation(self):
        figures = [(0.7, 0.1, 1), (0.8, 0.6, 1), (0.8, 0.5, 0)]
        outcomes = [
            Outcome("erm", seed, f"seed-{seed}", 0.0, accuracy, nll, {"test": np.array([right])})
            for seed, (accuracy, nll, right) in enumerate(figures)
        ]
        result = judged(outcomes, sets={"test": truth(1)})
        assert result["recommendation"]["model"] == "seed-2"
        assert reason(result).startswith("erm scores ")


class TestMissedClasses:
    """500 images of class 0 and 10 of class 1."""

    @staticmethod
    def right(common, rare):
        return np.concatenate([np.arange(500) < common, np.arange(10) < rare])

    def judge(self, erm, rival, folds=None, **criteria):
        test = GroundTruth(np.repeat([0, 1], [500, 10]), np.arange(510), None, folds=folds)
        tables = [
            [np.where(test.tests(s), self.right(*each), np.nan) for s, each in enumerate(own)]
            for own in (erm, rival)
        ]
        return pair(tables, {"test": test}, **criteria)

    @pytest.mark.parametrize("folds", [None, np.arange(510) % 3])
    def test_a_baseline_that_ignores_a_class_loses_to_one_that_finds_it(self, folds):
        result = self.judge([(500, 0)] * 3, [(450, 9)] * 3, folds)
        assert winner(result) == ("new", True)
        assert [row(result, name)["score"] for name in ("erm", "new")] == pytest.approx([0.5, 0.9])
        assert row(result, "new")["clean_change"] == pytest.approx(-41 / 510)
        assert (row(result, "erm")["missed"], row(result, "new")["missed"]) == (["1"], [])
        assert "erm is ruled out, because it never finds '1', and new does" in reason(result)
        assert "hurts" not in notes(result)

    def test_no_goal_brings_it_back(self):
        result = self.judge([(500, 0)] * 3, [(450, 9)] * 3, goal="test")
        assert winner(result) == ("new", False)
        assert row(result, "erm")["score"] == pytest.approx(500 / 510)

    def test_a_rival_gains_nothing_by_ignoring_a_class(self):
        result = self.judge([(450, 9)] * 3, [(500, 0)] * 3)
        assert (winner(result), row(result, "new")["status"]) == (("erm", False), "helps")
        assert "never finds '1', and erm does" in reason(result)

    def test_a_rival_that_finds_it_and_little_else_is_no_better(self):
        result = self.judge([(500, 0)] * 3, [(200, 5)] * 3)
        assert winner(result) == ("erm", False)
        assert "5.0 points of balanced clean accuracy" in row(result, "new")["excluded_because"]

    def test_where_both_find_it_the_score_stays_accuracy(self):
        result = self.judge([(500, 0), (500, 4), (500, 5)], [(450, 9)] * 3)
        assert result["verdict"]["score_description"] == "accuracy on the test set"
        assert result["recommendation"]["model"] == "erm/1"  # Not the seed that finds none.

    def test_bad_luck_on_a_few_images_of_an_even_set_is_no_miss(self):
        answers = [[[1, 1, 1, 1, 0, 0]] * 3, [[1, 0, 1, 0, 1, 0]] * 3]
        result = pair(answers, {"test": truth(6, labels=[0, 0, 1, 1, 2, 2])})
        assert winner(result) == ("erm", False)


class TestFailedRuns:
    def test_a_rival_is_compared_on_shared_seeds(self):
        answers = random_answers(2, seeds=5)
        result = judged(
            runs("erm", answers[0, :4]),
            runs("new", answers[1, 1:], seeds=(1, 2, 3, 4)),
            sets={"test": truth(200)},
        )
        shared = answers[:, 1:4]
        assert row(result, "new")["seeds"] == 3
        assert row(result, "new")["gain"] == pytest.approx((shared[1] - shared[0]).mean())
        assert row(result, "new")["clean_change"] == pytest.approx(row(result, "new")["gain"])
        assert half_width(result, "new") == pytest.approx(textbook_half_width([shared], 1))

    def test_a_rival_with_no_shared_seed_is_not_recommended(self):
        result = judged(method("erm", seeds=(0,)), method("new", 0.2, seeds=(1, 2)))
        assert winner(result) == ("erm", False)
        assert row(result, "new")["gain"] is None
        assert "new cannot be judged" in notes(result)

    def test_the_first_method_stands_in_for_a_lost_baseline(self):
        result = judged(method("first"), method("second", 0.1))
        assert result["verdict"]["baseline"] == "first"
        assert "erm, the intended baseline, has no finished run" in reason(result)

    @pytest.mark.parametrize(
        ("outcomes", "message"),
        [
            ([], "No run has finished"),
            (runs("erm", [[1, 0]]) * 2, "two runs with seed 0"),
            (runs("erm", [[1, 0, 1]]), "2 images of 'test'"),
            (runs("erm", [[1, math.nan]]), "2 images of 'test'"),
        ],
    )
    def test_unusable_runs_are_refused(self, outcomes, message):
        with pytest.raises(InputError, match=message):
            judged(outcomes, sets={"test": truth(2)})


@pytest.mark.parametrize(
    "settings",
    [{"max_clean_loss": value} for value in (-0.1, 2, math.nan, "0.02")]
    + [{"max_cost": value} for value in (0, math.inf, math.nan, True)]
    + [{"goal": ""}],
)
def test_bad_criteria_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings)).replace("_", "-")):
        Criteria(**settings)
