"""The readers of .npz files and of Datasets."""

import io

import numpy as np
import pytest
import torch
import toys
from PIL import Image
from torch.utils.data import ChainDataset, Dataset, IterableDataset, Subset
from torchvision import datasets

from shiftproof.core.errors import InputError, InputWarning
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_data, open_evaluation_set

pytestmark = pytest.mark.filterwarnings("error::shiftproof.core.errors.InputWarning")
X = np.random.default_rng(0).integers(256, size=(4, 6, 8, 3), dtype=np.uint8)
NCHW = X.transpose(0, 3, 1, 2)
Y = np.array([0, 1, 1, 0])
NATIVE = Geometry(3, 6, 8)


class Pairs(Dataset):
    def __init__(self, images, labels=Y, classes=None):
        self.items, self.classes = list(zip(images, labels, strict=True)), classes

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class Stream(Pairs, IterableDataset):
    def __iter__(self):
        return iter(self.items)


@pytest.fixture
def npz(tmp_path):
    def save(**arrays):
        given = {
            key: value for key, value in ({"x": X, "y": Y} | arrays).items() if value is not None
        }
        np.savez(tmp_path / "set.npz", **given)
        return tmp_path / "set.npz"

    return save


@pytest.mark.parametrize(
    "x", [X, NCHW, X / 255, NCHW.astype("f4"), X.astype("i8"), X.astype("u2") * 257]
)
def test_every_layout_and_scale_gives_the_same_pixels(npz, x):
    images = open_data(npz(x=x))["train"].read(NATIVE)
    np.testing.assert_array_equal(images.images[:], NCHW)
    assert images.names[3] == "set.npz[3]"


@pytest.mark.parametrize("geometry", [NATIVE, Geometry(1, 6, 8), Geometry(3, 5, 5, 0.8, "bicubic")])
@pytest.mark.parametrize("x", [X, X[..., 0]])
def test_files_arrays_and_datasets_agree(tmp_path, npz, geometry, x):
    pictures = [Image.fromarray(image) for image in x]
    (tmp_path / "files").mkdir()
    for index, picture in enumerate(pictures):
        picture.save(tmp_path / "files" / f"{index}.png")
    floats = torch.tensor(x).reshape(4, 6, 8, -1).permute(0, 3, 1, 2) / 255
    kinds = [tmp_path / "files", npz(x=x), Pairs(pictures), Pairs(x), Pairs(floats)]
    sources = [open_evaluation_set(kind, labelled=False) for kind in kinds]
    assert {source.typical_shape() for source in sources} == {(3 if x.ndim == 4 else 1, 6, 8)}
    assert len({source.read(geometry).fingerprint() for source in sources}) == 1


@pytest.mark.parametrize(
    ("y", "classes", "expected"),
    [
        ([10, 2, 2, 1], None, ["10", "2", "2", "1"]),
        ([[1.0], [0.0], [0.0], [1.0]], None, ["1", "0", "0", "1"]),
        (["007", "NA", "1.0", "7"], None, ["007", "NA", "1.0", "7"]),
        ([b"b", b"a", b"a", b"b"], None, list("baab")),
        ([0, 1, 1, 0], ["z", "a"], list("zaaz")),
        ([1, 2, 2, 1], ["z", "a"], list("zaaz")),
        (np.eye(2)[Y], ["z", "a"], list("zaaz")),
        (["Z", "a", "a", "z"], ["z", "a"], list("zaaz")),
        ([30, 10, 10, 30], [10, 30], ["30", "10", "10", "30"]),
    ],
)
def test_labels_get_their_names(npz, y, classes, expected):
    images = open_data(npz(y=y, classes=classes))["train"].read(NATIVE)
    assert [images.classes[label] for label in images.labels] == expected


def test_numbers_sort_by_value_and_are_never_guessed_to_be_names(npz):
    source = open_evaluation_set(npz(y=[10, 2, 2, 1]))
    assert source.classes == ("1", "2", "10")
    assert source.read(NATIVE, [str(n) for n in range(11)]).labels.tolist() == [10, 2, 2, 1]
    with pytest.raises(InputError, match="Add a `classes` array"):
        source.check_classes(["cat", "dog", "fox"])


def test_labels_that_could_count_from_either_end_are_refused(tmp_path):
    x = np.zeros((2, 8, 8), np.uint8)
    np.savez(tmp_path / "a.npz", x=x, y=[1, 2], classes=["a", "b", "c"])
    with pytest.raises(InputError, match="from 0 or from 1"):
        open_evaluation_set(tmp_path / "a.npz")
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(x), torch.tensor([1, 2]))
    dataset.classes = ["a", "b", "c"]  # PyTorch's labels count from 0.
    assert open_evaluation_set(dataset).classes == ("b", "c")


def test_units_and_copies_merge_transitively(npz):
    path = npz(x=X[[0, 1, 1, 2, 3]], y=[0] * 5, unit=list("ppqqr"), group=[7, 3, 3, 7, 7])
    images = open_evaluation_set(path).read(NATIVE)
    assert (images.units == images.units[0]).tolist() == [True, True, True, True, False]
    assert (images.group_names, images.groups.tolist()) == (("3", "7"), [1, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": None, "images": X}, "no array `x`.*'images'"),
        ({"y": None}, "no array `y`"),
        ({"x": X[:0], "y": Y[:0]}, "is empty"),
        ({"x": X.reshape(4, -1)}, "cannot be told apart"),
        ({"x": X[:, :3]}, "cannot be told apart"),
        ({"x": X[0]}, "cannot be told apart"),
        ({"x": np.array(3)}, "cannot be told apart"),
        ({"x": X * np.nan}, "NaN"),
        ({"x": X / 64 - 2}, "normalised"),
        ({"x": X / 128}, "floats in"),
        ({"x": X.astype(str)}, "has type"),
        ({"y": Y[:3]}, "there are 4 images"),
        ({"y": [0, 1, np.nan, 0]}, "nan at position 2"),
        ({"y": [0, 0.5, 1, 0]}, "0.5 at position 1"),
        ({"y": ["a", " ", "b", "a"]}, "empty at position 1"),
        ({"y": np.array(list("abba"), object)}, "Python objects"),
        ({"y": Y * 5, "classes": ["a", "b"]}, "from 0 to 5"),
        ({"y": list("abbc"), "classes": ["a", "b"]}, "'c' is not in `classes`"),
        ({"classes": ["a", "A"]}, "the same name"),
        ({"unit": [1]}, "`unit` has shape"),
    ],
)
def test_a_faulty_npz_gets_a_message(npz, arrays, message):
    with pytest.raises(InputError, match=rf"set\.npz.*{message}"):
        open_data(npz(**arrays))["train"].check_readable()


def test_a_damaged_npz_gets_a_message(npz):
    path = npz()
    whole = path.read_bytes()
    version = whole.index(b"PK\1\2") + 6
    unknown_version = whole[:version] + b"\xff" + whole[version + 1 :]
    for content in (b"", whole[:500], whole[:300] + bytes(50) + whole[350:], unknown_version):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"Save .* again"):
            open_data(path)


def test_a_dataset_gives_its_classes_even_through_a_subset():
    dataset = Subset(Pairs(X, torch.tensor(Y), ["z", "a"]), [1, 3])
    images = open_data(dataset)["train"].read(NATIVE)
    assert (images.classes, images.labels.tolist()) == (("z", "a"), [1, 0])


def test_torchvisions_classes_get_the_names_that_other_sets_use(tmp_path):
    for wnid, image in zip(("n01440764", "n02102040"), X, strict=False):
        (tmp_path / "imagenette2/train" / wnid).mkdir(parents=True)
        Image.fromarray(image).save(tmp_path / "imagenette2/train" / wnid / "1.jpeg")
    assert open_evaluation_set(datasets.Imagenette(tmp_path)).classes == ("n01440764", "n02102040")
    assert open_evaluation_set(Pairs(X, classes=datasets.MNIST.classes)).classes == ("0", "1")


def test_a_datasets_bad_items_are_all_named_or_skipped(tmp_path):
    toys.write_folders(tmp_path, 6)
    for name in ("blue/0.png", "red/2.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:100])
    opened = [Image.open(io.BytesIO(file.read_bytes())) for file in sorted(tmp_path.glob("*/*"))]
    expected = toys.coloured(6)[0][[3, 1, 4, 5]].transpose(0, 3, 1, 2)
    for dataset in (datasets.ImageFolder(tmp_path), Stream(opened, [0, 0, 1, 1, 2, 2])):
        source = open_evaluation_set(dataset)
        with pytest.raises(InputError, match=r"(?s)2 images.*\[0\].*\[4\]"):
            source.read(Geometry(3, 8, 8))
        with pytest.warns(InputWarning, match="left out 2 images"):
            images = source.read(Geometry(3, 8, 8), skip_bad=True)
        assert images.labels.tolist() == [0, 1, 1, 2]
        np.testing.assert_array_equal(images.images[:], expected)


def test_a_dataset_with_random_transforms_reads_the_same_twice():
    class Noisy(Pairs):
        def __getitem__(self, index):
            return torch.rand(3, 6, 8), index

    first, second = (open_evaluation_set(Noisy(X)).read(NATIVE) for _ in range(2))
    assert first.fingerprint() == second.fingerprint()


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (Pairs([], []), "is empty"),
        (Pairs(X / 64 - 2), r"Pairs\[0\].*normalised"),
        (Pairs(X * np.nan), "NaN"),
        (Pairs(["a.png"] * 4), "holds no image"),
        (Pairs(X, [0, 1, None, 0]), r"Pairs\[2\]: has no label"),
        (Pairs(X, [0, 1, "a", 0]), "several kinds"),
        (Pairs(X, classes=["a", "b"]) + Pairs(X, classes=["b", "c"]), "different `.classes`"),
        (Stream(X, classes=["a", "b"]) + Stream(X, classes=["b", "a"]), "different `.classes`"),
        (ChainDataset([]), "is empty"),
        (Dataset(), "has no length"),
        (X, "has no labels"),
    ],
)
def test_a_faulty_dataset_gets_a_message(dataset, message):
    with pytest.raises(InputError, match=message):
        open_data(dataset)["train"].check_readable()
