"""What the field's summary and report say: the alarms, the findings and the advice."""

import shlex
from pathlib import Path

import pytest
from report.field_results import (
    CAUGHT,
    COSTLY,
    GOOD,
    HALF_PASS,
    MANY,
    NO_LABELS,
    SOME_NEVER,
    field_results,
    with_comparison,
    with_history,
)

from shiftproof.field.labelling.answers import CANT_TELL_CODE, JUNK, UNLABELLED
from shiftproof.field.solving.decision import Aims
from shiftproof.report.field import wording
from shiftproof.report.field.advice import advice, next_step
from shiftproof.report.field.alarms import alarms
from shiftproof.report.field.summary import summary_lines

SPARE = {(UNLABELLED, 0): 9}
POOR_AT_HOME = {"training_accuracy": {"accuracy": 0.36, "low": 0.3, "high": 0.42}}
TEN = "abcdefghij"


def terminal(results):
    return "\n".join(summary_lines(results, Path("r")))


def test_a_good_model_raises_no_alarm_and_may_be_used():
    results = field_results(GOOD)
    assert alarms(results) == []
    text, command = next_step(results, "my results")
    assert text.startswith("Use the model if 89% to 98% right is enough")
    assert shlex.split(command) == ["shiftproof", "predict", "my results/model", "IMAGES"]


def test_labels_that_are_uneven_by_luck_raise_no_alarm():
    pairs = {(k, k): n for k, n in enumerate([0, 7, 7, 6, 6, 6, 6, 5, 5])} | {(0, 1): 1, (1, 0): 1}
    assert alarms(field_results(pairs, TEN[:9])) == []


def test_the_top_has_a_rare_class_s_misses_and_the_trivial_baseline():
    results = field_results(HALF_PASS)
    misses, baseline = alarms(results)
    assert "17 of 33 (52%) for 'defective'" in misses
    assert (
        "right on 86.2% of the labelled field images, and always answering 'good' on 78.3%"
        in baseline
    )
    assert next_step(results, "r")[1].endswith("--cost defective=10")


def test_a_class_that_is_never_predicted_is_named_once():
    said = " ".join(alarms(field_results({(0, 0): 48, (1, 0): 2} | SPARE)))
    assert said.count("never predicts 'defective'") == 1
    assert "no better than always answering 'good', which is right on 96%" in said


def test_a_class_is_missed_without_labels_too():
    mix = {"training_mix": [0.98, 0.02], "training_counts": [2500, 50]}
    assert alarms(field_results({(UNLABELLED, 0): 50}, **mix)) == [
        "The model never predicts 'defective' in the field."
    ]
    assert "collapsed" in alarms(field_results({(UNLABELLED, 0): 50}))[1]


def test_twenty_of_81_classes_that_are_never_predicted_raise_an_alarm():
    (said,) = alarms(field_results(SOME_NEVER, MANY))
    assert said.startswith(f"The model never predicts '{MANY[61]}'")
    assert "and 15 more" in said


@pytest.mark.parametrize("spare", [{}, SPARE])
@pytest.mark.parametrize(
    ("pairs", "more", "finding"),
    [
        (
            {(k, (k + step) % 10): n for k in range(10) for step, n in [(0, 29), (1, 71)]},
            {"classes": TEN},
            "it is wrong too often",
        ),
        ({(0, 0): 780, (0, 1): 20, (1, 1): 20, (1, 0): 180}, {}, "no better than always answering"),
        ({(0, 0): 400}, {}, "are of one class"),
        (GOOD, POOR_AT_HOME, "only 36% of the held-out training images"),
        ({(0, 0): 10, (1, 1): 9, (JUNK, 0): 60}, {}, '60 of 79 are "none of these"'),
        (HALF_PASS, {"aims": COSTLY}, "no better than checking everything"),
        ({(0, 1): 79, (0, 0): 1, (1, 1): 20}, {"aims": Aims(recalls={1: 0.9})}, "no better than"),
        ({(0, 0): 3, (1, 1): 3}, {"unverified": True}, "unverified"),
    ],
)
def test_the_advice_follows_a_bad_finding(pairs, more, finding, spare):
    said = terminal(field_results(pairs | spare, **more))
    assert finding in said
    assert "Use the model" not in said
    assert "Label about 1 more" not in said


def test_mostly_junk_asks_for_a_class():
    assert next_step(field_results({(0, 0): 2, (JUNK, 0): 18} | SPARE), "r")[1].endswith(
        "-class NAME"
    )


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_poor_or_silent_model_of_one_s_own_is_sent_to_auto(is_silent):
    poor = {(0, 0): 15, (0, 1): 10, (1, 1): 15, (1, 0): 10}
    results = field_results(GOOD if is_silent else poor, unverified=is_silent)
    del results["auto"]
    _, command = next_step(results | {"kind": "field-evaluation"}, "r")
    assert "auto TRAINING_IMAGES --field /home/ann/secret/march --labels r/labels.csv" in command


def test_a_costly_class_is_judged_by_its_cost_and_not_by_accuracy():
    results = field_results(CAUGHT, aims=COSTLY)
    assert alarms(results) == []
    assert wording.decision_sentences(results["field"]) == [
        "The model misses 1 of the 20 labelled field images of 'defective' (5%), and raises a "
        "false alarm on 38% of the others.",
        # One miss at 20 and 30 false alarms, against 80 false alarms.
        "In 100 images its mistakes cost 50, against 80 for checking everything, as if it were all "
        "'defective'.",
    ]
    assert advice(results["field"]).step == "use"


def test_misses_are_not_known_without_a_label_of_the_class():
    said = terminal(field_results({(0, 0): 20, (0, 1): 5} | SPARE, aims=COSTLY))
    assert "for 'defective' are not known" in said
    assert "Use the model" not in said
    assert "mistakes cost" not in said


@pytest.mark.parametrize(
    ("recall", "kept_old", "claim"),
    [(0.9, False, "holds on average"), (0.99, False, "only aimed"), (0.9, True, "only aimed")],
)
def test_a_recall_is_never_guaranteed(recall, kept_old, claim):
    said = terminal(
        with_comparison(field_results(CAUGHT, aims=Aims(recalls={1: recall})), kept_old)
    )
    assert claim in said
    assert ("on average" in said) == (claim == "holds on average")
    assert "guarantee" not in said


def test_one_line_says_what_lifts_unverified():
    lines = summary_lines(field_results(NO_LABELS, unverified=True), Path("r"))
    (line,) = [x for x in lines if "unverified" in x]
    assert all(x in line for x in ("10 random labels", "class names", "--describe", "--coverage"))


def test_class_names_are_not_offered_where_they_cannot_help():
    results = field_results(NO_LABELS, unverified=True, training_counts=[50, 0])
    assert "--describe" not in terminal(results)


@pytest.mark.parametrize(
    ("ground", "words"),
    [
        (None, "only because of --coverage"),
        ("class names", "class names alone"),
        ("no shift", "cannot be told from the training images"),
    ],
)
def test_a_model_that_answers_without_labels_says_why(ground, words):
    assert words in terminal(field_results(NO_LABELS, ground=ground))


def test_the_earlier_field_s_model_is_named_only_while_this_one_is_unverified():
    place = str(Path("r") / "previous/1/model")
    waiting = field_results(NO_LABELS, unverified=True)
    assert place in terminal(with_history(waiting))
    assert place not in terminal(with_history(waiting, waiting["setup"]["field"]))
    assert place not in terminal(with_history(field_results(GOOD)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"labels": 7, "picked": 7}, "not the top rows of to-label.csv only train (7 here)"),
        ({"labels": 7, "left_out": 7}, "already knows cannot measure it (7 here)"),
        ({"labels": 7}, "that the model chose"),
        ({"earlier_labels": 7}, "speak only for their own images"),
    ],
)
def test_labels_that_give_no_figure_say_why(changes, words):
    field = field_results(NO_LABELS, **changes)["field"]
    (said,) = wording.evidence_sentences(field)
    assert words in said
    assert "not known" in wording.accuracy_sentence(field)


def test_gaps_and_few_units_are_named():
    field = field_results(GOOD | {(CANT_TELL_CODE, 0): 4}, units=9)["field"]
    gaps, units, few = wording.evidence_sentences(field)
    assert "widen the interval (4 here)" in gaps
    assert "100 labels come from 9 units" in units
    assert few == "The field has only 9 units, too few to speak for new ones."


def test_a_model_that_stays_takes_nothing_from_the_one_that_was_turned_down():
    results = with_comparison(field_results(GOOD, set_aside=40, **POOR_AT_HOME), kept_old=True)
    results["recommendation"]["thresholds"]["promises"] = {"max_error": 0.1}
    said = terminal(results)
    assert "the old model is right on 95% and the new one on 0%" in said
    assert "is no guarantee for these" in said
    assert "guaranteed" not in said
    assert "36%" not in said


@pytest.mark.parametrize("pairs", [GOOD, CAUGHT, NO_LABELS, {(JUNK, 0): 9}])
def test_the_figures_alone_are_enough_for_the_app(pairs):
    whole = field_results(pairs, aims=COSTLY)
    field = {x: own for x, own in whole["field"].items() if x not in ("gallery", "mistakes")}
    assert alarms({"field": field}) == alarms(whole)
    assert next_step(whole, "r")[0].startswith(advice(field).text)
