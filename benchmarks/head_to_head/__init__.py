"""`auto` against AutoGluon, fastai and SKADA, on real shifts."""
