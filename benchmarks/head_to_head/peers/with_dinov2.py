"""The script that people write: DINOv2's features, and scikit-learn's logistic regression."""

import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

from benchmarks.head_to_head.peers import answer, task

NAME, BATCH = "facebook/dinov2-small", 16

if __name__ == "__main__":
    given = task()
    prepare, network = AutoImageProcessor.from_pretrained(NAME), AutoModel.from_pretrained(NAME)

    @torch.no_grad()
    def features(paths):
        parts = []
        for at in range(0, len(paths), BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[at : at + BATCH]]
            parts.append(network(**prepare(images, return_tensors="pt")).pooler_output)
        return torch.cat(parts).numpy()

    classifier = LogisticRegression(max_iter=1000, class_weight="balanced")
    classifier.fit(features(given["paths"]), given["labels"])
    answer(lambda: classifier.predict(features(given["scored"])))
