"""fastai's `fine_tune` of ConvNeXt. It has no default for the epochs."""

import pandas as pd
import torch
from fastai.vision.all import ImageDataLoaders, Resize, aug_transforms, set_seed, vision_learner

from benchmarks.head_to_head.peers import answer, held_out, task

EPOCHS = 3
BATCH = 16  # Its default of 64 would leave only five steps in an epoch.

if __name__ == "__main__":
    given = task()
    set_seed(0)
    table = pd.DataFrame({"name": given["paths"], "label": given["labels"]})
    table["held"] = held_out(given)
    loaders = ImageDataLoaders.from_df(
        table, "/", valid_col="held", bs=BATCH, item_tfms=Resize(224), batch_tfms=aug_transforms()
    )
    learner = vision_learner(loaders, "convnext_tiny.fb_in22k")
    # Its own `to_bf16` needs a GPU. This halves its time on a CPU that has the instructions.
    with torch.autocast("cpu", enabled=given["bfloat16"], cache_enabled=False):
        learner.fine_tune(EPOCHS)
    scored = loaders.test_dl(pd.DataFrame({"name": given["scored"]}))
    answer(lambda: loaders.vocab[learner.get_preds(dl=scored)[0].argmax(dim=1).tolist()])
