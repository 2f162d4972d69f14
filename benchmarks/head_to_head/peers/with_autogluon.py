"""AutoGluon's `medium_quality` preset, which fine-tunes MobileNetV3."""

import tempfile

import pandas as pd
from autogluon.multimodal import MultiModalPredictor

from benchmarks.head_to_head.peers import answer, held_out, task

if __name__ == "__main__":
    given = task()
    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(label="label", presets="medium_quality", path=f"{folder}/a")
        table = pd.DataFrame({"image": given["paths"], "label": given["labels"]})
        held = pd.Series(held_out(given))
        predictor.fit(table[~held], tuning_data=table[held])
        answer(lambda: predictor.predict(pd.DataFrame({"image": given["scored"]})))
