"""Call the main functions, and print what each changed of the process."""

import ctypes
import json
import logging
import random
import sys
from pathlib import Path

import matplotlib
import numpy as np
import torch
import toys
from PIL import Image

import shiftproof

libraries, open_library = [], ctypes.CDLL.__init__


def recorded(self, name, *args, **kwargs):
    libraries.extend([name] * (name is None))  # The C library itself, as for mallopt.
    open_library(self, name, *args, **kwargs)


def state():
    return {
        "pixel limit": Image.MAX_IMAGE_PIXELS,
        "random": random.getstate(),
        "numpy": np.random.get_state()[1].tolist(),
        "torch": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "allocator": len(libraries),
        "logging": (logging.root.level, logging.root.manager.disable),
        "charts": dict(dict.items(matplotlib.rcParams)),
    }


root, quiet = Path(sys.argv[1]), {"progress": False}
data, model = toys.write_folders(root / "data", 60), root / "model"
new = toys.write_folders(root / "new", 30, seed=1)
calls = {
    "check": lambda: shiftproof.check(data, **quiet),
    "train": lambda: shiftproof.train(data, model="tiny-cnn", out=model, **toys.QUICK),
    "predict": lambda: shiftproof.predict(model, data),
    "export": lambda: shiftproof.export(model, out=root / "model.onnx"),
    "evaluate": lambda: shiftproof.evaluate(
        model, test=new, corruptions="none", out=root / "study", **quiet
    ),
    "auto": lambda: shiftproof.auto(data, field=data, model=model, out=root / "auto", **quiet),
}
ctypes.CDLL.__init__ = recorded
changes = {}
for name, call in calls.items():
    before = state()
    call()
    if changed := [key for key, value in state().items() if value != before[key]]:
        changes[name] = changed
print(json.dumps(changes))
