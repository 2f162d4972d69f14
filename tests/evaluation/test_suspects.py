from types import SimpleNamespace

import torch

from shiftproof.data.image_set import ImageSet
from shiftproof.evaluation.suspects import suspects, write_suspects
from shiftproof.study.measure.hard_examples import save_suspects


def test_suspects_are_ranked_by_the_odds_of_the_best_other_class():
    probabilities = torch.tensor(
        [[0.3, 0.4, 0.3], [0.9, 0.05, 0.05], [0.1, 0.45, 0.45], [0.2, 0.0, 0.8], [0.5, 0.5, 0.0]]
    )
    # The odds are 4/3, none, 4.5, 4 and even.
    assert suspects(probabilities, torch.zeros(5, dtype=torch.long)).tolist() == [2, 3, 0]


def test_a_label_that_is_ruled_out_comes_before_a_look_alike_of_the_likeliest_class():
    probabilities = torch.tensor([[0.1, 0.9, 0.0], [0.01, 0.5, 0.49], [0.0, 0.5, 0.5]])
    assert suspects(probabilities, torch.zeros(3, dtype=torch.long)).tolist() == [2, 1, 0]


def test_no_images_have_no_suspects():
    assert suspects(torch.empty(0, 3), torch.empty(0, dtype=torch.long)).tolist() == []


def test_the_file_keeps_a_formula_as_text(tmp_path):
    write_suspects(tmp_path, [("=a.png", "cat", "dog")])
    assert (
        tmp_path / "suspect-labels.csv"
    ).read_text() == "path,label,suggested\n'=a.png,cat,dog\n"


def test_a_study_ranks_the_suspects_of_all_its_splits_together(tmp_path):
    def split(name, *probabilities):
        logits = torch.tensor(probabilities).log()
        names = tuple(f"{name}{index}" for index in range(len(logits)))
        labels = torch.zeros(len(logits), dtype=torch.long)
        return ImageSet(logits, labels, ("a", "b", "c"), names, labels, None, ())

    # By the difference of probabilities, train0 would come first.
    splits = SimpleNamespace(
        train=split("train", [0.1, 0.9, 0.0], [0.8, 0.1, 0.1]),
        validation=split("validation"),
        calibration=split("calibration", [0.3, 0.3, 0.4], [0.01, 0.49, 0.5]),
    )
    run = SimpleNamespace(path=tmp_path)
    save_suspects(run, None, splits, lambda _, logits: {"logits": logits[None]})
    rows = (tmp_path / "suspect-labels.csv").read_text().split()
    assert rows[1:] == ["calibration1,a,c", "train0,a,b", "calibration0,a,c"]
