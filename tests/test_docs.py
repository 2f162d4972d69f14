"""The manual's snippets run, and its links lead somewhere."""

import re
import runpy
import shutil

import pytest
import torch
import toys
import typer.main
from manual import ROOT, run_snippets

import shiftproof
from shiftproof import metrics
from shiftproof.cli.app import app
from shiftproof.core.batch import Step
from shiftproof.methods.catalogue import METHODS

pytestmark = pytest.mark.usefixtures("_short_reports")


@pytest.mark.slow
def test_anchoring_learns_a_table_a_regression_and_a_segmentation():
    found = run_snippets("docs/own-loop.md")
    assert found["table_accuracy"] > 0.9
    assert found["regression_error"] < 0.1
    assert found["spread_outside"] > 3 * found["spread_inside"]
    assert found["pixel_accuracy"] > 0.9


def test_the_readmes_links_lead_to_files():
    """MkDocs checks those of the manual."""
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert [link for link in links if not (ROOT / link).exists()] == []


@pytest.mark.parametrize(
    ("script", "function", "page"),
    [
        ("claims_page", "page", "claims"),
        ("claims_page", "results_page", "results"),
        ("reference_page", "page", "reference"),
    ],
)
def test_a_generated_page_is_up_to_date(script, function, page):
    written = runpy.run_path(ROOT / f"scripts/{script}.py")[function]()
    assert written == (ROOT / f"docs/{page}.md").read_text("utf-8")


def test_the_architecture_pages_method_works():
    noise = run_snippets("docs/architecture.md")["Noise"](std=0.5)
    batch = toys.batch(60)
    added = noise(batch, Step(0, 0, 1, 0)).inputs - batch.inputs
    assert added.std().item() == pytest.approx(0.5, rel=0.05)


def test_every_method_is_in_the_manual():
    page = (ROOT / "docs/methods/index.md").read_text("utf-8")
    assert [name for name in METHODS if f"`{name}`" not in page] == []


def test_every_metric_is_in_the_manual():
    page = (ROOT / "docs/metrics.md").read_text("utf-8")
    assert [name for name in metrics.__all__ if f"`{name}(" not in page] == []


def test_the_reference_gives_each_shared_option_once_and_loses_none():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    rows = re.findall(r"^\| `(--[a-z-]+)", page, re.MULTILINE)
    commands = typer.main.get_command(app).commands.values()
    options = {x.opts[0] for each in commands for x in each.params if x.opts[0].startswith("--")}
    assert set(rows) == options
    assert rows.count("--encoding") == 1


def test_the_anchoring_card_and_the_readme_run_on_a_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = toys.write_folders(tmp_path / "photos", 90)
    options = toys.QUICK | {"methods": "erm,anchor", "seeds": 1, "corruptions": "none"}
    shiftproof.compare(photos, out="study", **options)
    (photos / "red" / "2.png").rename("new.jpg")
    shutil.copytree("study/runs/erm/seed-0/model", "result/model")
    assert run_snippets("README.md")["answer"].label in toys.CLASSES

    inputs = torch.rand(60, 3, 8, 8)
    found = run_snippets(
        "docs/methods/anchor.md",
        torch=torch,
        F=torch.nn.functional,
        network=toys.tiny_cnn(),
        training_inputs=inputs,
        loader=[(inputs, torch.arange(60) % 3)],
        test_inputs=inputs[:5],
        images=inputs[:7],
    )
    assert (found["predictions"].shape, found["u"].shape) == ((5, 3), (7,))


@pytest.mark.slow
def test_the_forde_cards_loop_learns():
    x, y = toys.coloured(60)
    inputs, labels = torch.from_numpy(x).permute(0, 3, 1, 2) / 64 - 2, torch.from_numpy(y)
    found = run_snippets(
        "docs/methods/forde.md",
        torch=torch,
        build_network=toys.tiny_cnn,
        training_inputs=inputs,
        loader=[(inputs[:48], labels[:48])] * 40,
        test_inputs=inputs[48:],
    )
    assert torch.equal(found["predictions"].argmax(1), labels[48:])


def test_the_cards_of_sam_useful_and_the_group_methods_run():
    x, y = toys.coloured(90)
    inputs, labels = torch.from_numpy(x).permute(0, 3, 1, 2) / 64 - 2, torch.from_numpy(y)
    model = toys.tiny_cnn()
    names = {"torch": torch, "F": torch.nn.functional, "model": model}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    run_snippets(
        "docs/methods/sam.md", optimizer=optimizer, loader=[(inputs, labels)] * 30, **names
    )
    assert torch.equal(model(inputs).argmax(1), labels)

    groups = (torch.arange(90) < 30).long()
    early = torch.eye(3)[labels] * (5 - 4 * groups[:, None])
    names |= {"early_logits": early, "training_labels": labels}
    found = run_snippets("docs/methods/useful.md", dataset=labels, **names)
    assert len(torch.cat(list(found["loader"]))) == 120

    names |= {"training_groups": groups, "groups": groups, "labels": labels, "logits": early}
    features = model[:-1](inputs).detach()
    model[-1].reset_parameters()
    run_snippets("docs/methods/groups.md", last_layer=model[-1], features=features, **names)
    assert torch.equal(model(inputs).argmax(1), labels)


def test_the_merging_card_halves_a_fine_tuning():
    model = torch.nn.Linear(2, 2)
    start = model.bias.detach().clone()
    run_snippets("docs/methods/merging.md", model=model, fine_tune=lambda m: m.bias.data.add_(2))
    torch.testing.assert_close(model.bias.detach(), start + 1)


def test_every_figure_in_the_readmes_tables_is_on_the_results_page():
    results, readme = ((ROOT / x).read_text("utf-8") for x in ("docs/results.md", "README.md"))
    rows = "".join(line for line in readme.splitlines() if line.startswith("|"))
    quoted = re.findall(r"[+−]?\d+\.\d(?: \([+−].+?\))?", rows)
    assert quoted
    assert [figure for figure in quoted if figure not in results] == []
