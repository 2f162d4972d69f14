"""No command loses pixels in silence: long images, mirrored classes, depth, bands and copies."""

import shutil
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pixel_toys
import pytest
import toys
import transformers
from field_toys import QUIET, listed
from hub_toys import save_vision_model
from PIL import Image
from typer.testing import CliRunner

import shiftproof
from shiftproof import InputError, InputWarning
from shiftproof.cli.app import app
from shiftproof.core.progress import Progress
from shiftproof.data.geometry import Geometry
from shiftproof.data.sources import open_data
from shiftproof.field import job
from shiftproof.fitting.context import prepare
from shiftproof.fitting.options import TrainingOptions

pytestmark = pytest.mark.usefixtures("_short_reports")

OPTIONS = toys.QUICK | {"model": "quick-cnn", "epochs": 8}
STUDY = {"methods": "erm", "seeds": 1, "corruptions": "none"}


@pytest.fixture(autouse=True)
def _no_field_report(monkeypatch):
    monkeypatch.setattr("shiftproof.field.folder.render", lambda results, path: "")
    monkeypatch.setattr("shiftproof.field.results.publishing.learning_curve", lambda *_: {})


@pytest.fixture(autouse=True)
def _no_unexpected_warning():
    """Every loss has to be asked for with `pytest.warns`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        losses = ".*(When a model is made|A mirror|under two labels|nearly black)"
        warnings.filterwarnings("error", losses, InputWarning)
        yield


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = save_vision_model(tmp_path_factory.mktemp("hub") / "resnet", "resnet")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def accuracy(model, data):
    """By `predict`, which gets no option: the model has to carry them."""
    answers = shiftproof.predict(model, data / "test", device="cpu")
    return np.mean([Path(each.path).parent.name == each.label for each in answers])


def geometry(model):
    return shiftproof.load(model).preprocessing.geometry


def prepared(data, **options):
    given = TrainingOptions(model="tiny-cnn", device="cpu", **options)
    return prepare(open_data(data), given, Progress(False), reported={})


def check(data, **options):
    return shiftproof.check(data, progress=False, **options)


# Long images


@pytest.mark.parametrize("fit", toys.slow_except([None, "pad", "squash"], None))
def test_long_images_keep_their_ends(tmp_path, fit):
    data = pixel_toys.write_strips(tmp_path / "data")
    model = shiftproof.train(data, size=16, fit=fit, out=tmp_path / "model", **OPTIONS)
    assert accuracy(model, data) == 1
    fit = fit or "squash"
    assert geometry(model).fitting == fit
    other = "squash" if fit == "pad" else "pad"
    with pytest.raises(InputError, match=f"--fit is {fit} there, and {other} here"):
        shiftproof.train(data, size=16, fit=other, out=model, **OPTIONS)


def test_a_crop_that_cuts_much_is_named_wherever_a_set_is_read(tmp_path):
    data, cut = pixel_toys.write_strips(tmp_path / "data"), "cuts over 40% off {0} of {0} images"
    with pytest.warns(InputWarning, match=cut.format(48) + ".*--fit pad or --fit squash"):
        model = shiftproof.train(
            data, size=16, fit="crop", out=tmp_path / "model", **OPTIONS | {"epochs": 1}
        )
    with pytest.warns(InputWarning, match=cut.format(24)):
        shiftproof.evaluate(
            model, test=data, corruptions="none", out=tmp_path / "a", progress=False
        )
    with pytest.warns(InputWarning, match=cut.format(24)):
        shiftproof.predict(model, data / "test")
    with pytest.warns(InputWarning, match=cut.format(48)):
        check(data / "train", fit="crop")
    assert check(data)["warnings"] == []


@pytest.mark.slow
def test_auto_sees_the_whole_of_a_long_image_unless_told_to_crop(tmp_path, backbone):
    data = pixel_toys.write_strips(tmp_path / "data")
    shiftproof.auto(data, model=backbone, out=tmp_path / "a", **QUIET)
    assert accuracy(tmp_path / "a/model", data) == 1
    # Small images keep their usual shape, so only the strips that lie the rarer way are cut.
    upright = sum(Image.open(path).height > 16 for path in data.glob("train/*/*"))
    with pytest.warns(InputWarning, match=f"40% off {min(upright, 48 - upright)} of 48 images"):
        shiftproof.auto(data, model=backbone, fit="crop", out=tmp_path / "b", **QUIET)
    shiftproof.auto(data, model=backbone, fit="pad", out=tmp_path / "c", **QUIET)
    fits = [geometry(tmp_path / name / "model").fitting for name in "abc"]
    assert fits == ["squash", "crop", "pad"]


def test_padding_is_black_and_even():
    padded = Geometry(1, 4, 4, pad=True).fit(Image.new("L", (20, 10), 9))
    assert padded[0].tolist() == [[0] * 4, [9] * 4, [9] * 4, [0] * 4]


# Mirrored classes


def test_classes_that_a_mirror_swaps_are_not_mirrored(tmp_path):
    data = pixel_toys.write_pages(tmp_path / "data")
    assert check(data)["mirrored_classes"] == [["90", "270"]]
    with pytest.warns(InputWarning, match="'90' and '270' into each other. So .* not mirrored"):
        model = shiftproof.train(data, out=tmp_path / "model", **OPTIONS)
    assert accuracy(model, data) == 1


@pytest.mark.slow
def test_an_explicit_flip_is_obeyed(tmp_path):
    data = pixel_toys.write_pages(tmp_path / "pages")
    with pytest.warns(InputWarning, match="--flip mirrors the training images all the same"):
        assert prepared(data, flip=True).recipe.flip
    assert not prepared(data, flip=False).recipe.flip
    assert prepared(toys.write_folders(tmp_path / "colours", 60)).recipe.flip


# Deep images


@pytest.mark.parametrize("depth", toys.slow_except(pixel_toys.DEPTHS, "12 bits"))
def test_a_faint_pattern_in_deep_images_is_learned(tmp_path, depth):
    data = pixel_toys.write_stripes(tmp_path / "data", depth)
    found = check(data)
    assert not any(found[key] for key in ("duplicates", "conflicts", "near_conflicts", "errors"))
    model = shiftproof.train(data, out=tmp_path / "model", **OPTIONS)
    assert accuracy(model, data) == 1
    low, high = geometry(model).pixel_range
    dark, bright, hot = pixel_toys.DEPTHS[depth](np.array([0, 12, 100]))
    assert low < dark < bright < high < hot
    assert found["pixel_range"] == [low, high]


@pytest.mark.slow
def test_a_given_range_is_saved_and_one_that_loses_the_images_is_named(tmp_path):
    data = pixel_toys.write_stripes(tmp_path / "data", "12 bits")
    study = shiftproof.compare(data, pixel_range=(440, 470), out=tmp_path / "a", **STUDY, **OPTIONS)
    model = tmp_path / "a/runs/erm/seed-0/model"
    assert geometry(model).pixel_range == (440, 470)
    assert "--pixel-range 440,470" in study["command"]
    other = pixel_toys.write_stripes(tmp_path / "other", "narrow")
    with pytest.warns(InputWarning, match="the range 440,470 leaves out most values of 24 of 24"):
        shiftproof.evaluate(
            model, test=other, corruptions="none", out=tmp_path / "b", progress=False
        )
    with pytest.warns(InputWarning, match="left almost no contrast in 48 of 48"):
        assert check(data / "train", pixel_range="0,65535")["conflicts"] == []


@pytest.mark.slow
def test_images_that_fill_sixteen_bits_keep_their_scale(tmp_path):
    def draw(rng, name):
        return rng.integers(0, 50_000, (8, 8), np.uint16)

    data = pixel_toys.write_set(tmp_path, "ab", draw, count=24)
    assert prepared(data).factory.geometry.pixel_range is None


@pytest.mark.slow
def test_auto_finds_the_range_and_shows_the_field_in_it(tmp_path, backbone):
    data, out = pixel_toys.write_stripes(tmp_path / "data", "floats"), tmp_path / "out"
    field = tmp_path / "field"
    field.mkdir()
    for file in data.glob("test/*/*"):
        shutil.copy(file, field)
    shiftproof.auto(data, field=field, model=backbone, out=out, **QUIET)
    assert list(geometry(out / "model").pixel_range) == check(data)["pixel_range"]
    assert accuracy(out / "model", data) == 1
    assert len(listed(out)) == 24
    assert (out / "label.html").read_text().count("data:image/") >= 24


# Bands


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha"])
@pytest.mark.slow
def test_a_fourth_band_is_named_and_can_be_chosen(tmp_path, extra):
    data = pixel_toys.write_bands(tmp_path / "data", 4, extra)
    if extra == "unassalpha":
        with pytest.raises(InputError, match=r"tagged as transparency.*--bands 1,2,3"):
            prepared(data / "train")
    else:
        with pytest.warns(InputWarning, match=r"further bands.* 48 of 48 images.*--bands"):
            prepared(data / "train")
    model = shiftproof.train(data, bands="4,1,2", out=tmp_path / "model", **OPTIONS)
    assert accuracy(model, data) == 1
    photo = pixel_toys.put(tmp_path / "photo.png", np.zeros((16, 16, 3), np.uint8))
    assert "has 3 bands, and the model takes band 4" in shiftproof.predict(model, photo)[0].reason


def test_thirteen_bands_get_the_true_cause(tmp_path, backbone):
    data, out = pixel_toys.write_bands(tmp_path / "data", 13), tmp_path / "out"
    cause = "has 13 bands, and a model takes one or three; choose them, as in --bands 3,2,1"
    assert cause in check(data)["errors"][0]
    with pytest.raises(InputError, match=cause):
        shiftproof.train(data, out=out, **OPTIONS)
    with pytest.raises(InputError, match=cause):
        shiftproof.auto(data, model=backbone, out=out, **QUIET)
    with pytest.raises(InputError, match="has 13 bands, and the model takes band 14"):
        prepared(data, bands=14)
    assert prepared(data, bands=13).factory.geometry.shape == (1, 16, 16)
    shiftproof.auto(data, model=backbone, bands=13, out=out, **QUIET)
    assert accuracy(out / "model", data) == 1


@pytest.mark.parametrize(
    "given",
    [
        {"fit": "stretch"},
        *({"pixel_range": each} for each in ("4095", "9,1", "0,inf", "dark,bright")),
        *({"bands": each} for each in ("0", "1,2", "1.5", "red")),
    ],
)
def test_a_wrong_option_is_refused_before_the_data_is_opened(tmp_path, given):
    flag = "--" + next(iter(given)).replace("_", "-")
    for command in (shiftproof.train, shiftproof.compare, shiftproof.auto):
        with pytest.raises(InputError, match=flag):
            command("absent", out=tmp_path / "out", **given)


# Near-copies


def scene_of(name):
    return Path(name).name.partition("-")[0]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return pixel_toys.write_copies(tmp_path_factory.mktemp("copies"))


@pytest.fixture(scope="module")
def leaking(copies, tmp_path_factory):
    """The test set is the re-encoded version of each scene."""
    root = tmp_path_factory.mktemp("leaking")
    shutil.copytree(copies, root / "train", ignore=shutil.ignore_patterns("*-1.jpg"))
    shutil.copytree(copies, root / "test", ignore=shutil.ignore_patterns("*-[023].jpg"))
    return root


def test_check_lists_each_scenes_versions(copies, leaking):
    groups = check(copies)["near_duplicates"]
    scenes = sorted([scene_of(copy["name"]) for copy in group] for group in groups)
    assert scenes == sorted([str(index)] * 4 for index in range(24))
    assert len(check(leaking)["near_leaks"]) == 24
    assert check(copies, near_copies=False)["near_duplicates"] == []
    shown = CliRunner().invoke(app, ["check", str(leaking)]).stdout
    assert "Images with near-copies in another set: 24" in shown


def scenes_in_several_splits(context):
    places = defaultdict(set)
    for split in ("train", "validation", "calibration", "test"):
        for name in getattr(context.splits, split).names:
            places[scene_of(name)].add(split)
    return sum(len(own) > 1 for own in places.values())


def test_near_copies_stay_in_one_split(copies):
    assert scenes_in_several_splits(prepared(copies)) == 0
    assert scenes_in_several_splits(prepared(copies, near_copies=False)) > 12


def test_near_copies_stay_in_one_fold(copies):
    options = TrainingOptions(model="tiny-cnn", device="cpu")
    context = prepare(open_data(copies), options, Progress(False), reported={}, folds=3)
    for splits in map(context.folds.splits, range(3)):
        assert not set(map(scene_of, splits.train.names)) & set(map(scene_of, splits.test.names))


def test_near_copies_in_a_given_set_are_left_out_before_training(leaking, tmp_path):
    with pytest.raises(InputError, match="'test': none of its 24 images can measure"):
        prepared(leaking)
    assert len(prepared(leaking, near_copies=False).reported["test"]) == 24
    data, rng = shutil.copytree(leaking, tmp_path / "data"), np.random.default_rng(99)
    for index in range(5):
        pixel_toys.scene(rng).save(next((data / "test").iterdir()) / f"new-{index}.png")
    context = prepared(data)
    assert set(map(scene_of, context.reported["test"].names)) == {"new"}
    assert context.copies.left_out == {"test": 24}


@pytest.mark.slow
def test_auto_does_not_measure_an_image_on_its_copies(copies, backbone, tmp_path, monkeypatch):
    samples, solve = [], job.solve

    def noted(problem, *rest):
        samples.append(problem.knowledge)
        return solve(problem, *rest)

    monkeypatch.setattr(job, "solve", noted)
    shiftproof.auto(copies, model=backbone, out=tmp_path, **QUIET)
    assert (samples[0].units == samples[0].units[:, None]).sum(1).tolist() == [4] * 96


def test_one_shot_of_each_class_trains_but_measures_and_guarantees_nothing(tmp_path):
    photos = [np.asarray(pixel_toys.scene(np.random.default_rng(seed))) for seed in range(2)]

    def again(rng, name):
        return photos[int(name)] // 2 + rng.integers(3, size=photos[0].shape, dtype=np.uint8)

    data = pixel_toys.write_set(tmp_path, "01", again, count=30) / "train"
    with pytest.raises(InputError, match=r"near-copies of a few.*--no-near-copies"):
        prepared(data)
    with pytest.warns(InputWarning, match="'0', '1' are so alike"):
        model = shiftproof.train(data, out=tmp_path / "model", **OPTIONS | {"epochs": 1})
    assert shiftproof.load(model).thresholds.promises == {}
    assert check(data)["errors"] == []


def test_an_exports_names_join_what_its_augmentation_hides(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(20):
        photo = np.asarray(pixel_toys.scene(rng).resize((16, 16)))
        for turns in range(3):
            name = f"{index}-photo_jpg.rf.{rng.integers(2**60):032x}.png"
            pixel_toys.put(tmp_path / "ab"[index % 2] / name, np.rot90(photo, turns))
    assert scenes_in_several_splits(prepared(tmp_path)) == 0
    assert list(map(len, check(tmp_path)["near_duplicates"])) == [3] * 20


# The classes


def test_check_names_imbalance(tmp_path):
    pixels, _ = toys.coloured(52)
    np.savez(tmp_path / "a.npz", x=pixels, y=["ok"] * 48 + ["defect"] * 4)
    (warning,) = check(tmp_path / "a.npz")["warnings"]
    assert "imbalanced: 'ok' has 92.3% of the 52 images of 'train', and 'defect' only 4" in warning
    assert check(toys.write_npz(tmp_path / "b.npz", 52))["warnings"] == []


@pytest.mark.parametrize("command", ["train", "compare", "auto"])
@pytest.mark.slow
def test_a_command_that_trains_prints_the_classes(tmp_path, backbone, capsys, command):
    data = toys.write_folders(tmp_path / "data", 61)
    options = {
        "train": OPTIONS | {"epochs": 1},
        "compare": OPTIONS | STUDY | {"epochs": 1},
        "auto": QUIET | {"model": backbone},
    }[command]
    getattr(shiftproof, command)(data, out=tmp_path / "out", **options | {"progress": True})
    assert capsys.readouterr().err.count("'blue' 21, 'green' 20, 'red' 20") == 1
