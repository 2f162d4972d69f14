"""The app's server, without a browser."""

import io
import threading

import pytest
import torch
from app_toys import running, until, write_job
from PIL import Image

from shiftproof import InputError
from shiftproof.app.run import listening
from shiftproof.field.job import FieldJob
from shiftproof.field.labelling.record import Record


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def idle(toy, tmp_path_factory):
    """An app whose model never gets ready."""
    with running(toy, tmp_path_factory.mktemp("idle") / "out", learns=False) as app:
        yield app


def every_shown(app):
    groups = app.json("review?most=0")["groups"]
    pages = (app.json(f"review?most=999&group={group['key']}") for group in groups)
    return {image["id"]: image for page in pages for image in page["images"]}


def test_only_the_printed_address_and_its_own_page_are_served(idle):
    port, token = idle.parts.port, idle.parts.path.strip("/")
    assert idle.parts.hostname == "127.0.0.1"
    assert idle.send("")[0] == idle.send("", Host=f"localhost:{port}")[0] == 200
    for path in ("/", "/state", "/pictures/0", f"/{token[:-1]}/state", f"/{token}x/state"):
        assert idle.send(path)[0] == 403
    assert idle.send("state", Host=f"elsewhere.test:{port}")[0] == 403
    answer = {"row": 0, "label": "red", "purpose": "check"}
    for origin in ("http://elsewhere.test", "null", f"http://127.0.0.1:{port + 1}"):
        assert idle.send("answers", answer, Origin=origin)[0] == 403
    assert idle.json("state")["answers"] == []


def test_only_the_jobs_own_pictures_are_served(idle, toy):
    ask = idle.json("state")["asks"][0]
    shown = Image.open(io.BytesIO(idle.send(f"pictures/{ask['id']}")[1]))
    assert shown.tobytes() == Image.open(toy.field / ask["name"]).tobytes()
    for path in ("pictures/70", "pictures/-1", "examples/3/0", "files/labels.csv", "files/.."):
        assert idle.send(path)[0] == 404
    assert str(toy.field).encode() not in idle.send("state")[1]


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        ("answers", b"{", "JSON"),
        ("answers", {"row": "0", "label": "red", "purpose": "check"}, "JSON"),
        ("answers", {"row": 0, "label": "rod", "purpose": "check"}, "not a class"),
        ("answers", {"row": 0, "label": "red", "purpose": "other"}, "purpose"),
        ("classes", {"name": " "}, "a name"),
        ("classes", {"name": "RED"}, "already"),
        ("classes", {"name": "x", "old": "rod"}, "no class"),
        ("decision", {"name": "red", "cost": -1}, "above 0"),
        ("decision", {"coverage": 2}, "coverage"),
        ("try?name=notes.txt", b"no picture", "notes.txt"),
        ("files/model.onnx", {}, "not ready"),
    ],
)
def test_a_bad_request_gets_its_reason_and_changes_nothing(idle, path, body, reason):
    before = idle.json("state")
    status, content = idle.send(path, body)
    assert (status, reason in content.decode(), idle.json("state")) == (400, True, before)


def test_a_port_that_is_taken_is_named(idle):
    with pytest.raises(InputError, match=f"--port {idle.parts.port}"):
        listening(idle.parts.port)


def test_an_answer_that_the_disk_refuses_is_not_taken(idle, monkeypatch):
    def refuse(record, file):
        raise InputError("The disk is full.")

    before = idle.json("state")
    monkeypatch.setattr(Record, "write", refuse)
    answer = {"row": before["asks"][0]["id"], "label": "red", "purpose": "check"}
    assert idle.send("answers", answer) == (400, b"The disk is full.")
    assert idle.json("state") == before


def test_a_label_given_beside_a_guess_only_trains(toy, tmp_path):
    with running(toy, tmp_path) as app:
        state = app.label(toy.truth, 12)
        before, shown = app.solved().figures(), every_shown(app)
        assert not shown.keys() & {ask["id"] for ask in state["asks"]}
        new = next(image for image in shown.values() if image["label"] is None)
        old = state["answers"][0]
        wrong = next(name for name in ("red", "blue") if name != old["label"])
        app.json("answers", {"row": new["id"], "label": new["guess"], "purpose": "review"})
        # The list of answers claims that this one is blind, though Review has shown its guess.
        app.json("answers", {"row": old["id"], "label": wrong, "purpose": "check"})
        after = app.solved().figures()
        assert app.on_disk()[old["name"]] == (wrong, "review")
    assert (before["measured"], after["measured"], after["labels"]) == (12, 12, 13)
    assert [x["labels"] for x in after["classes"]] == [x["labels"] for x in before["classes"]]


def test_labelling_and_figures_go_on_while_a_member_trains(toy, tmp_path, monkeypatch):
    training = threading.Event()

    def train_members(job, stop):
        training.set()
        stop.wait()

    monkeypatch.setattr(FieldJob, "wants_training", lambda job: True)
    monkeypatch.setattr(FieldJob, "train_members", train_members)
    with running(toy, tmp_path) as app:
        until(training.is_set)
        app.label(toy.truth, 11)
        until(lambda: "from 11 labels" in app.json("figures").get("results-view", ""))


def test_a_renamed_training_class_keeps_its_labels_and_its_name(toy, tmp_path):
    with running(toy, tmp_path, cost={"red": 3}) as app:
        app.label(toy.truth, 12)
        reds = {name for name, (label, _) in app.on_disk().items() if label == "red"}
        app.json("classes", {"old": "red", "name": "pink"})
        app.json("classes", {"old": "pink", "name": "rose"})
        assert app.send("classes", {"name": "red"})[0] == 400
        classes = app.solved().classes
    with running(toy, tmp_path, cost={"red": 3}) as app:
        assert app.solved().model().classes == classes == ("blue", "green", "rose")
        assert app.json("state")["decision"]["costs"] == [["rose", 3]]
        assert {name for name, (label, _) in app.on_disk().items() if label == "rose"} == reds
        assert app.solved().figures()["measured"] == 12


@pytest.mark.slow
def test_the_report_and_the_pytorch_file_are_those_of_the_saved_model(toy, tmp_path):
    with running(toy, tmp_path / "out") as app:
        app.label(toy.truth, 12)
        model = app.solved().model()
        for name in ("report.html", "model.pt2"):
            app.json(f"files/{name}", {})
            (tmp_path / name).write_bytes(app.send(f"files/{name}")[1])
    assert (tmp_path / "report.html").read_bytes() == (app.out / "report.html").read_bytes()
    images, exported = torch.rand(4, *model.input_shape), torch.export.load(tmp_path / "model.pt2")
    torch.testing.assert_close(exported.module()(images)[0], model(images), atol=1e-3, rtol=1e-3)
