"""SKADA's CORAL on our features, with its default classifier."""

import numpy as np
from skada import CORAL

from benchmarks.head_to_head.peers import answer, task

if __name__ == "__main__":
    given = task()
    features = np.load(given["features"])
    train, field = features["train"], features["field"]
    domains = np.repeat([1, -1], [len(train), len(field)])
    # Its pipeline takes no labels from the target, so its two steps are called in turn.
    adapter, classifier = (step.base_estimator for _, step in CORAL().steps)
    adapted = adapter.fit_transform(np.concatenate([train, field]), sample_domain=domains)
    classifier.fit(adapted[: len(given["labels"])], given["labels"])
    answer(lambda: classifier.predict(adapter.transform(features["scored"])))
