"""fastai's `fine_tune` of ConvNeXt. It has no default for the epochs."""

import pandas as pd
from fastai.vision.all import ImageDataLoaders, Resize, aug_transforms, set_seed, vision_learner

from benchmarks.head_to_head.peers import answer, task

EPOCHS = 3

if __name__ == "__main__":
    given = task()
    set_seed(0)
    table = pd.DataFrame({"name": given["paths"], "label": given["labels"]})
    # The field's few labels must not be lost to the validation set.
    own = table.index < len(table) - given["from_the_field"]
    table["held"] = table.index.isin(table[own].sample(frac=0.2, random_state=0).index)
    loaders = ImageDataLoaders.from_df(
        table, "/", valid_col="held", item_tfms=Resize(224), batch_tfms=aug_transforms()
    )
    learner = vision_learner(loaders, "convnext_tiny.fb_in22k")
    learner.fine_tune(EPOCHS)
    scored = loaders.test_dl(pd.DataFrame({"name": given["scored"]}))
    answer(lambda: loaders.vocab[learner.get_preds(dl=scored)[0].argmax(dim=1).tolist()])
