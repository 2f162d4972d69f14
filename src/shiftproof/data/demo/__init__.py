"""A part of Fashion-MNIST: train.npz, test.npz, and bags.npz as anomalies. See LICENSE here."""

from pathlib import Path

FOLDER: Path = Path(__file__).parent

__all__: list[str] = []
