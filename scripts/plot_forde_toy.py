"""Draw docs/methods/forde-toy.png: members' decision boundaries, with and without FoRDE.

Two classes lie in opposite corners, so either coordinate alone tells them apart.
"""

import argparse

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import nn

from shiftproof.methods.forde import FoRDELoss

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
REACH = 3


def train(inputs: torch.Tensor, labels: torch.Tensor, strength: float) -> nn.ModuleList:
    torch.manual_seed(0)
    members = nn.ModuleList(
        nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2)) for _ in COLOURS
    )
    loss = FoRDELoss(inputs, exact=True, mix=0, strength=strength)
    optimizer = torch.optim.Adam(members.parameters(), lr=0.01)
    for _ in range(400):
        optimizer.zero_grad()
        loss(members, inputs, labels).backward()
        optimizer.step()
    return members


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="docs/methods/forde-toy.png")
    out = parser.parse_args().out
    labels = torch.arange(64) % 2
    noise = torch.randn(64, 2, generator=torch.Generator().manual_seed(0))
    inputs = (2 * labels[:, None] - 1) * 1.2 + 0.3 * noise
    axis = torch.linspace(-REACH, REACH, 200)
    grid = torch.cartesian_prod(axis, axis).flip(1)

    figure = Figure(figsize=(8, 4.3), layout="tight")
    forms = {"Plain ensemble": 0.0, "FoRDE": 1.0}
    for axes, (title, strength) in zip(figure.subplots(1, 2), forms.items(), strict=True):
        members = train(inputs, labels, strength)
        with torch.no_grad():
            each = [F.softmax(member(grid), dim=1)[:, 1].view(200, 200) for member in members]
        doubt = 1 - (2 * torch.stack(each).mean(dim=0) - 1).abs()
        axes.contourf(axis, axis, doubt, levels=torch.linspace(0, 4, 25), cmap="Greys")
        for probability, colour in zip(each, COLOURS, strict=True):
            axes.contour(axis, axis, probability, levels=[0.5], colors=colour)
        for label, marker in enumerate("o^"):
            axes.scatter(*inputs[labels == label].T, s=14, color="#1c2430", marker=marker)
        axes.set(title=title, xticks=[], yticks=[], aspect="equal")
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    main()
