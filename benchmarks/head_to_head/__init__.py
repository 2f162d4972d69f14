"""`auto` against fastai, SKADA, and DINOv2 with logistic regression, on real shifts."""
