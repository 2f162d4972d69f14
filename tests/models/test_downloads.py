"""The hub, played by a server on this machine."""

import errno
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import hub_toys
import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch

from shiftproof.data.geometry import Geometry
from shiftproof.models import timm_networks
from shiftproof.models.hugging_face import downloads, hub, networks, zero_shot

NEWEST, OURS = "a" * 40, "b" * 40


@pytest.fixture
def served(tmp_path, monkeypatch):
    """It serves the files of `folder` for every repository, unless it has a `status`."""
    state = SimpleNamespace(folder=tmp_path / "served", asked=[], status=None)

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.asked.append(self.path)
            *_, commit, name = self.path.split("/")
            file = state.folder / name
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(state.status or (200 if content else 404))
            if not state.status:
                self.send_header("X-Repo-Commit", NEWEST if commit == "main" else commit)
                self.send_header("ETag", hashlib.sha256(content).hexdigest())
                self.send_header("X-Error-Code", "" if content else "EntryNotFound")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits between tries.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        server.shutdown()


def test_a_cached_model_asks_the_hub_nothing(served):
    def load():
        config = hub.read_config("toys/clip")
        hub.read_preprocessing("toys/clip")
        networks.build("toys/clip", config, 2, pretrained=True)
        assert config["_name_or_path"] == "toys/clip"
        return zero_shot.text_head("toys/clip", (("a cat",), ("a dog",)))

    hub_toys.save_clip(served.folder)
    first = load()
    served.asked.clear()
    assert torch.equal(load(), first)
    assert served.asked == []
    assert torch.equal(zero_shot.text_head(str(served.folder), (("a cat",), ("a dog",))), first)


def test_a_default_network_comes_from_its_commit_and_then_from_the_cache(served, monkeypatch):
    name = "test_resnet.r160_in1k"
    monkeypatch.setitem(downloads.PINNED, f"timm/{name}", OURS)
    weights = timm.create_model(name).state_dict()
    served.folder.mkdir()
    safetensors.torch.save_file(weights, served.folder / "model.safetensors")
    for is_downloaded in (False, True):
        assert downloads.is_downloaded(f"timm/{name}") == is_downloaded
        served.asked.clear()
        network = timm_networks.build(name, Geometry(3, 32, 32), 1000, pretrained=True)
        assert torch.equal(network.fc.weight, weights["fc.weight"])
        assert {path.split("/")[-2] for path in served.asked} == (
            set() if is_downloaded else {OURS}
        )


def test_old_weights_are_read_as_they_are_and_no_conversion_is_asked_for(served):
    file = hub_toys.save_vision_model(served.folder) / "model.safetensors"
    torch.save(safetensors.torch.load_file(file), file.with_name("pytorch_model.bin"))
    file.unlink()
    networks.build("toys/old", hub.read_config("toys/old"), 2, pretrained=True)
    assert all(path.startswith("/toys/old/resolve/") for path in served.asked)
    assert [x.name for x in threading.enumerate() if "conversion" in x.name] == []


@pytest.mark.parametrize("status", [429, 503])
def test_a_refused_download_stops_with_the_hubs_answer(served, status):
    served.status = status
    with pytest.raises(downloads.DownloadError, match=f"toys/clip: .*{status}"):
        hub.read_config("toys/clip")
    with pytest.raises(downloads.DownloadError, match=f"timm/resnet18.a1_in1k: .*{status}"):
        timm_networks.build("resnet18.a1_in1k", Geometry(3, 32, 32), 2, pretrained=True)


def test_a_full_disk_is_named(served, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    hub_toys.save_clip(served.folder)
    monkeypatch.setattr(huggingface_hub.file_download, "http_get", full)
    with pytest.raises(downloads.DownloadError, match="No space left on device"):
        hub.read_config("toys/clip")


@pytest.mark.parametrize(
    ("classes", "texts"),
    [
        (["HER2+", "HER2-"], ["HER2 positive", "HER2 negative"]),
        (["ER+ tumour", "t-shirt"], ["ER positive tumour", "t-shirt"]),
        (["<5 mm", ">5 mm"], ["less than 5 mm", "greater than 5 mm"]),
        (["C", "C#", "C++"], ["C", "C sharp", "C plus plus"]),
        (["1.5 kg", "15 kg"], ["1 point 5 kg", "15 kg"]),
    ],
)
def test_names_that_differ_only_in_punctuation_get_different_words(classes, texts):
    assert zero_shot.sentences_about(classes, ["{}"], {}) == tuple((text,) for text in texts)
