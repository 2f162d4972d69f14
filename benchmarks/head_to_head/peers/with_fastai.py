"""fastai's `fine_tune` of ConvNeXt. It goes on for as long as `auto` took."""

import time

import pandas as pd
import torch
from fastai.vision.all import (
    Callback,
    CancelFitException,
    ImageDataLoaders,
    Resize,
    aug_transforms,
    set_seed,
    vision_learner,
)

from benchmarks.head_to_head.peers import answer, held_out, task

ENDLESS = 10_000
BATCH = 16  # Its default of 64 would leave only five steps in an epoch.


class ByTheClock(Callback):
    """After the frozen epoch, one whole cycle of the learning rate fills the time that is left."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline

    def before_fit(self) -> None:
        self.began = time.time()

    def before_batch(self) -> None:
        if self.n_epoch == ENDLESS:
            if time.time() >= self.deadline:
                raise CancelFitException
            self.learn.pct_train = (time.time() - self.began) / (self.deadline - self.began)


def run(network: str, side: int) -> None:
    given = task()
    set_seed(0)
    table = pd.DataFrame({"name": given["paths"], "label": given["labels"]})
    table["held"] = held_out(given)
    # As in `auto`, it sees the whole picture, and a 2 is never mirrored into a 5.
    changes = {"item_tfms": Resize(side, "squish"), "batch_tfms": aug_transforms(do_flip=False)}
    loaders = ImageDataLoaders.from_df(table, "/", valid_col="held", bs=BATCH, **changes)
    learner = vision_learner(loaders, network)
    # Its own `to_bf16` needs a GPU. This halves its time on a CPU that has the instructions.
    with torch.autocast("cpu", enabled=given["bfloat16"], cache_enabled=False):
        learner.fine_tune(ENDLESS, cbs=ByTheClock(given["deadline"]))
    scored = loaders.test_dl(pd.DataFrame({"name": given["scored"]}))
    answer(lambda: loaders.vocab[learner.get_preds(dl=scored)[0].argmax(dim=1).tolist()])


if __name__ == "__main__":
    run("convnext_tiny.fb_in22k", 224)
