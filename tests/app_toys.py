"""The app on a tiny job, in this process."""

import csv
import http.client
import json
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

from field_toys import write_field
from hub_toys import save_vision_model
from toys import write_folders

from shiftproof.app.live import LiveJob, Watched
from shiftproof.app.run import listening, serving
from shiftproof.field.job import FieldJob
from shiftproof.field.options import AutoOptions


def write_job(root, **training):
    """`truth` has each field file's class, by its name."""
    return SimpleNamespace(
        data=write_folders(root / "train", 60, noise=100, **training),
        field=root / "field",
        truth=write_field(root / "field", 70),
        model=str(save_vision_model(root / "dino")),
    )


class Client:
    def __init__(self, address, out):
        self.address, self.out, self.parts = address, out, urlsplit(address)

    def send(self, path, body=None, **headers):
        """The status and the content. A `path` that starts with a slash has no token."""
        connection = http.client.HTTPConnection(self.parts.netloc, timeout=60)
        path = path if path.startswith("/") else self.parts.path + path
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        result = response.status, response.read()
        connection.close()
        return result

    def json(self, path, body=None):
        status, content = self.send(path, body)
        assert status == 200, content
        return json.loads(content)

    def label(self, truth, count):
        """Answer the next images rightly."""
        state = self.json("state")
        for _ in range(count):
            ask = state["asks"][0]
            answer = {"row": ask["id"], "label": truth[ask["name"]], "purpose": ask["purpose"]}
            state = self.json("answers", answer)
        return state

    def on_disk(self):
        """The standing labels of labels.csv, by the file's name."""
        with (self.out / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["label"]]
        return {row["path"].rpartition("/")[2]: (row["label"], row["purpose"]) for row in rows}


def until(condition):
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def running(toy, out, *, learns=True, **options):
    """A client. Its `learn` starts the model's work, and `solved` waits for all changes so far."""
    defaults = {"model": toy.model, "device": "cpu", "precision": "float32", "fine_tune": False}
    options, progress = AutoOptions(field=toy.field, **defaults | options), Watched(False)
    with listening(0) as listener, FieldJob.opened(toy.data, options, out, progress) as job:
        live = LiveJob(job, progress)
        learner = threading.Thread(target=live.learn)

        def solved():
            until(lambda: live.solved and live.solved.outcome is job.solve())
            return live.outcome

        with serving(live, listener) as address:
            client = Client(address, out)
            client.job, client.learn, client.solved = job, learner.start, solved
            if learns:
                learner.start()
            try:
                yield client
            finally:
                live.stop()
                if learner.is_alive():
                    learner.join()
