"""Runs a study whole, and again under 22 stops. Prints how many runs each stop found finished.

The study's processes are forked from this one, which spares each the imports.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import warnings
from pathlib import Path

import toys

import shiftproof
from shiftproof.report import page
from shiftproof.training import loop

SIGNALS = (signal.SIGINT, signal.SIGTERM, *[signal.SIGKILL] * 20)


def study(out):
    methods = "erm,anchor+sam+useful+ema,groupdro+ensemble:members=2"
    options = {"methods": methods, "seeds": 2, "model": toys.dropout_cnn, "corruptions": "none"}
    shiftproof.compare("train.npz", shift={"night": "night"}, out=out, **toys.QUICK | options)


def count_files_written(on_each):
    def hook(event, _):
        if event == "os.rename":
            on_each()

    sys.addaudithook(hook)


def study_until_killed(kind, files, delay):
    """Time alone would put most kills into the start, where nothing is written."""
    written = iter(range(10**9))

    def arm():
        if next(written) == files:
            signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), kind))
            signal.setitimer(signal.ITIMER_REAL, delay)

    count_files_written(arm)
    study("killed")


def main():
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    page.SECTIONS = page.SECTIONS[:1]
    toys.write_grouped("train.npz")
    toys.write_folders(Path("night"), 9, seed=1)
    loop.SECONDS_BETWEEN_CHECKPOINTS = 0
    written, draws, found = [], random.Random(0), []
    count_files_written(lambda: written.append(1))
    study("whole")
    share = len(written) // len(SIGNALS)
    for kind in SIGNALS:
        moment = kind, draws.randrange(share + 3), draws.uniform(1e-5, 0.01)
        child = multiprocessing.get_context("fork").Process(target=study_until_killed, args=moment)
        child.start()
        child.join()
        assert child.exitcode == (1 if kind == signal.SIGINT else -kind)
        found.append(len(list(Path("killed").glob("runs/*/*/run.json"))))
    study("killed")
    print(json.dumps(found))


if __name__ == "__main__":
    main()
