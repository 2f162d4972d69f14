"""fastai with our trained member's network and size, which allow many more epochs."""

from benchmarks.head_to_head.peers.with_fastai import run

if __name__ == "__main__":
    run("resnet18.a1_in1k", 112)
