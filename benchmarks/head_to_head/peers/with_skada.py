"""SKADA's CORAL on our features, with a linear classifier."""

import numpy as np
from skada import CORAL
from sklearn.linear_model import LogisticRegression

from benchmarks.head_to_head.peers import answer, task

if __name__ == "__main__":
    given = task()
    features = np.load(given["features"])
    train, field = features["train"], features["field"]
    domains = np.repeat([1, -1], [len(train), len(field)])
    pipeline = CORAL(LogisticRegression(class_weight="balanced"))
    # Its pipeline takes no labels from the target, so its two steps are called in turn.
    adapter, classifier = (step.base_estimator for _, step in pipeline.steps)
    adapted = adapter.fit_transform(np.concatenate([train, field]), sample_domain=domains)
    classifier.fit(adapted[: len(given["labels"])], given["labels"])
    answer(lambda: classifier.predict(adapter.transform(features["scored"])))
