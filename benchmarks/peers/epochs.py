"""Epochs as a user of torchvision or of torch-uncertainty runs them."""

import logging
import time
import warnings
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import CIFAR10
from torchvision.transforms import v2

from benchmarks.peers import Line
from shiftproof.models.small_cnn import small_cnn

POLICIES = {
    "erm": v2.Identity,
    "trivialaugment": v2.TrivialAugmentWide,
    "augmix": lambda: v2.AugMix(all_ops=False),
}


def transform(method: str) -> v2.Compose:
    return v2.Compose(
        [
            v2.RandomCrop(32, padding=2, padding_mode="reflect"),
            v2.RandomHorizontalFlip(),
            POLICIES[method](),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.49, 0.48, 0.45], [0.25, 0.24, 0.26]),
        ]
    )


def optimizer_of(network: nn.Module) -> torch.optim.SGD:
    return torch.optim.SGD(network.parameters(), 0.05, 0.9, weight_decay=1e-3, nesterov=True)


def plain_loop(
    line: Line, root: str, images: int, method: str, device: str, precision: str, **_: Any
) -> None:
    """A request holds the loader's workers, and whether to use our layout and precision."""
    data = Subset(CIFAR10(root, transform=transform(method)), range(images))
    loaders = {
        workers: DataLoader(data, 128, True, num_workers=workers, persistent_workers=workers > 0)
        for workers in (0, 2)
    }
    network, seconds = small_cnn(3, 10).to(device), None
    while True:
        workers, tuned = line.reply(seconds)
        layout = torch.channels_last if tuned else torch.contiguous_format
        mixed = torch.autocast(device, torch.bfloat16, enabled=tuned and precision != "float32")
        optimizer = optimizer_of(network.to(memory_format=layout))
        started = time.perf_counter()
        for inputs, labels in loaders[workers]:
            optimizer.zero_grad()
            with mixed:
                logits = network(inputs.to(device, memory_format=layout))
                loss = F.cross_entropy(logits, labels.to(device))
            loss.backward()
            optimizer.step()
        loss.item()
        seconds = time.perf_counter() - started


def routine(line: Line, root: str, images: int, method: str, device: str, **_: Any) -> None:
    from lightning import Callback
    from torch_uncertainty import TUTrainer
    from torch_uncertainty.datamodules import CIFAR10DataModule
    from torch_uncertainty.routines import ClassificationRoutine

    class Turns(Callback):
        seconds = None

        def on_train_epoch_start(self, *_: Any) -> None:
            line.reply(self.seconds)
            self.started = time.perf_counter()

        def on_train_epoch_end(self, *_: Any) -> None:
            self.seconds = time.perf_counter() - self.started

    logging.disable(logging.INFO)
    data = CIFAR10DataModule(root, 128, train_transform=transform(method))
    data.setup("fit")
    data.train = Subset(data.train, range(images))
    network = small_cnn(3, 10)
    module = ClassificationRoutine(
        network, 10, nn.CrossEntropyLoss(), optim_recipe=optimizer_of(network)
    )
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = TUTrainer(
        accelerator=device,
        devices=1,
        max_epochs=-1,
        callbacks=[Turns()],
        enable_model_summary=False,
        **quiet,
    )
    trainer.fit(module, data.train_dataloader())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    line = Line()
    {"loop": plain_loop, "torch-uncertainty": routine}[line.settings["kind"]](line, **line.settings)
