"""Residual networks for images of about 32 px: a 3 × 3 stem, and no pooling until the end."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor, nn


def resnet18(channels: int, classes: int) -> nn.Module:
    """ResNet-18 (He et al. 2016)."""
    return _resnet(channels, classes, depths=(2, 2, 2, 2))


def resnet34(channels: int, classes: int) -> nn.Module:
    return _resnet(channels, classes, depths=(3, 4, 6, 3))


def preact_resnet18(channels: int, classes: int) -> nn.Module:
    """ResNet-18 with pre-activation blocks (He et al. 2016, "Identity Mappings")."""
    return _preactivated(channels, classes, stem=64, widths=(64, 128, 256, 512), depth=2)


def wrn_40_2(channels: int, classes: int) -> nn.Module:
    """Wide ResNet of depth 40 and width 2 (Zagoruyko and Komodakis 2016), without dropout."""
    return _preactivated(channels, classes, stem=16, widths=(32, 64, 128), depth=6)


def _resnet(channels: int, classes: int, *, depths: Sequence[int]) -> nn.Module:
    return nn.Sequential(
        _conv(channels, 64),
        nn.BatchNorm2d(64),
        nn.ReLU(inplace=True),
        *_stages(_BasicBlock, 64, widths=(64, 128, 256, 512), depths=depths),
        *_head(512, classes),
    )


def _preactivated(
    channels: int, classes: int, *, stem: int, widths: Sequence[int], depth: int
) -> nn.Module:
    return nn.Sequential(
        _conv(channels, stem),
        *_stages(_PreActBlock, stem, widths=widths, depths=[depth] * len(widths)),
        nn.BatchNorm2d(widths[-1]),
        nn.ReLU(inplace=True),
        *_head(widths[-1], classes),
    )


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_branch(inputs, outputs, stride), nn.BatchNorm2d(outputs))
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.shortcut = nn.Sequential(
                _conv(inputs, outputs, stride, kernel=1), nn.BatchNorm2d(outputs)
            )

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


class _PreActBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.branch = nn.Sequential(*_branch(inputs, outputs, stride))
        reshapes = stride != 1 or inputs != outputs
        self.projection = _conv(inputs, outputs, stride, kernel=1) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        shortcut = x if self.projection is None else self.projection(activated)
        return self.branch(activated) + shortcut


def _stages(
    block: Callable[[int, int, int], nn.Module],
    inputs: int,
    *,
    widths: Sequence[int],
    depths: Sequence[int],
) -> Iterator[nn.Module]:
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        for position in range(depth):
            yield block(inputs, width, 2 if stage > 0 and position == 0 else 1)
            inputs = width


def _branch(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [
        _conv(inputs, outputs, stride),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
        _conv(outputs, outputs),
    ]


def _conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def _head(features: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes)]
