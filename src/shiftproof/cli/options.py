"""The options that the commands share. None means "not given": the library has the defaults.

Each class is a group of options, which a command takes whole with `taking`.
"""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )


_MAIN, _TRAINING, _SETS, _VERDICT = "Options", "Training", "Sets to measure on", "Verdict"
_ABSTAINING, _FOREIGN = "When to abstain", "For a model that was trained elsewhere"
_TEXT, _IMAGES = "Class names, for CLIP and SigLIP", "Images"

SavedModel = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")]
SavedModels = Annotated[list[Path], typer.Argument(metavar="MODEL…", help="Two or more models.")]
Study = Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")]
ShippedModel = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A saved model's folder, or its ONNX export.")
]
AnyModel = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A saved model's folder, an ONNX file, a timm name or hf:NAME."
    ),
]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH…", help="Image files and folders.")]
HeldOutData = Annotated[
    str, typer.Argument(metavar="DATA", help="Labelled images that the model was not trained on.")
]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A folder of class folders (or of train, val and test), a CSV of paths and "
        "labels, an .npz with x and y, or a name such as cifar10.",
    ),
]
StudyOut = Annotated[Path, _option(_MAIN, "DIR", "The folder for the study.", "--out")]
ModelOut = Annotated[Path, _option(_MAIN, "MODEL", "A new folder for the model.", "--out")]
FolderOut = Annotated[Path, _option(_MAIN, "DIR", "A new folder.", "--out")]
FileOut = Annotated[Path, _option(_MAIN, "FILE", "Ends in .onnx, or .pt2 for PyTorch.", "--out")]
TableOut = Annotated[
    Path | None,
    _option(_MAIN, "FILE.csv", "The table to write. Default: standard output.", "--out"),
]
ClaimsOut = Annotated[
    Path | None,
    _option(_MAIN, "DIR", "The folder for the results. Default: shiftproof-claims.", "--out"),
]
Scale = Annotated[
    str | None, _option(_MAIN, "small|gpu|paper", "small, the default, is sized for a CPU.")
]
Minutes = Annotated[
    float | None,
    _option(_MAIN, "N", "Stop after this long. With no NAME, run the main claims on a GPU."),
]
DataRoot = Annotated[Path | None, _option(_MAIN, "DIR", "Where data sets given by name are kept.")]
Config = Annotated[Path | None, _option(_MAIN, "FILE.toml", "Options from a file; typed ones win.")]
Json = Annotated[bool, _option(_MAIN, None, "Print JSON.", "--json")]
Workers = Annotated[
    int | None, _option(_MAIN, "N", "Runs at a time. They take the GPUs in turn. Default: 1.")
]
Scheduler = Annotated[
    str | None, _option(_MAIN, "ADDRESS", "A Dask scheduler, or its file, to send the runs to.")
]
Cache = Annotated[
    bool, _option(_MAIN, None, "Reuse cached features, and cache new ones.", "--cache")
]
HeatmapsOut = Annotated[
    Path | None, _option(_MAIN, "DIR", "Write each picture here, coloured where the model looked.")
]
SortInto = Annotated[
    Path | None, _option(_MAIN, "DIR", "Copy each image into a folder for its class.")
]
Probabilities = Annotated[
    bool, _option(_MAIN, None, "Add a column for each class's probability.", "--probabilities")
]
ExportHeatmaps = Annotated[
    bool, _option(_MAIN, None, "Add the heat maps as a last output.", "--heatmaps")
]
ExportPrecision = Annotated[
    str | None, _option(_MAIN, "float32", "Give an 8-bit model ordinary layers, for TensorRT.")
]
CompareOn = Annotated[
    Path | None, _option(_MAIN, "IMAGES", "Count on these how many answers differ from predict's.")
]
AnyMix = Annotated[
    bool, _option(_MAIN, None, "Adapt even if the mix of classes seems unusual.", "--any-mix")
]
Snippet = Annotated[
    Path | None,
    _option(_MAIN, "FILE.py", "Also write a short program that runs the ONNX file.", "--snippet"),
]
Quiet = Annotated[bool, _option(_MAIN, None, "Show no progress.", "--quiet")]
Alpha = Annotated[
    float | None, _option(_MAIN, "A", "The second model's share. Default: equal shares.")
]
Calibrate = Annotated[
    str | None, _option(_MAIN, "DATA", "Labelled images that the model was not trained on.")
]
Seed = Annotated[int | None, _option(_MAIN, "N", "The random seed. Default: 0.")]

Device = Annotated[
    str | None, _option(_MAIN, "D", "cuda, cuda:1, mps or cpu. Default: the first that is present.")
]

Test = Annotated[str | None, _option(_SETS, "DATA", "Labelled images like the training images.")]
Shift = Annotated[
    list[str] | None,
    _option(_SETS, "NAME=DATA", "Images from other conditions, labelled or not. Repeats."),
]
Train = Annotated[
    str | None, _option(_SETS, "DATA", "The training images, for --sharpness. Default: --test.")
]


CorruptionNames = Annotated[
    str | None, _option(_MAIN, "NAME,NAME…", "Which corruptions. Default: the 15 main ones.")
]
Severities = Annotated[str | None, _option(_MAIN, "N,N…", "From 1 to 5. Default: 1,3,5.")]
ShorterSide = Annotated[
    int | None, _option(_MAIN, "PX", "The shorter side. Default: each image's own, up to 224.")
]


Fit = Annotated[
    str | None, _option(_IMAGES, "crop|pad|squash", "How an image gets the model's proportions.")
]
PixelRange = Annotated[
    str | None,
    _option(_IMAGES, "LOW,HIGH", "Black and white in images of over 8 bits, such as 0,4095."),
]
Bands = Annotated[
    str | None, _option(_IMAGES, "R,G,B", "Three bands, or one, counted from 1, such as 4,1,2.")
]
NearCopies = Annotated[
    bool | None, _option(_IMAGES, None, "Look for re-encoded, resized and mirrored copies.")
]

_MODELS = (
    "A timm name, hf:NAME, a saved model, a file of weights, or quick-cnn, wide-cnn, small-cnn, "
    "slim-cnn, tiny-cnn, wide-stem-cnn, large-cnn, cifar-resnet18, cifar-resnet34, "
    "cifar-preact-resnet18, cifar-wrn-40-2, small-vit or mlp."
)


class BackboneOptions:
    model: Annotated[list[str] | None, _option(_TRAINING, "NAME", f"{_MODELS} Repeats.")]


class TrainingOptions:
    pretrained: Annotated[
        bool | None,
        _option(
            _TRAINING, None, "Start from trained weights. Default: for photos with no --model."
        ),
    ]
    size: Annotated[
        int | None, _option(_TRAINING, "PX", "The side of the square that the model sees.")
    ]
    blocks: Annotated[
        int | None, _option(_TRAINING, "N", "Fine-tune only the network's last N blocks.")
    ]
    epochs: Annotated[int | None, _option(_TRAINING, "N", "Passes over the training images.")]
    batch_size: Annotated[int | None, _option(_TRAINING, "N", "Images in a step.")]
    lr: Annotated[float | None, _option(_TRAINING, "X", "The peak learning rate.")]
    weight_decay: Annotated[float | None, _option(_TRAINING, "X", "The weight decay.")]
    flip: Annotated[
        bool | None, _option(_TRAINING, None, "Mirror training images. Default: colour ones only.")
    ]
    limit: Annotated[int | None, _option(_TRAINING, "N", "Train on a stratified part of N images.")]
    hold_out: Annotated[
        list[str] | None, _option(_TRAINING, "GROUP", "Make this group a shifted set. Repeats.")
    ]
    precision: Annotated[
        str | None,
        _option(_TRAINING, "TYPE", "float32, bfloat16 or float16. Default: the fastest."),
    ]
    compile: Annotated[
        bool | None,
        _option(_TRAINING, None, "Train through torch.compile, for long runs on a GPU."),
    ]
    fit: Fit
    pixel_range: PixelRange
    bands: Bands
    near_copies: NearCopies


class ImageOptions:
    fit: Fit
    pixel_range: PixelRange
    bands: Bands


class CopyOptions:
    near_copies: NearCopies


class TextOptions:
    prompt: Annotated[
        list[str] | None, _option(_TEXT, "TEXT", "As in 'a photo of a {}.', the default. Repeats.")
    ]
    describe: Annotated[
        list[str] | None,
        _option(_TEXT, "CLASS=TEXT", "Words for a class whose name says little. Repeats."),
    ]


class ReadingOptions:
    skip_bad: Annotated[bool | None, _option(_MAIN, None, "Leave out images that cannot be read.")]
    alter: Annotated[
        str | None,
        _option(
            _MAIN,
            "SPEC",
            "A harder version of the data: long-tail, noisy-labels, spurious-colour or "
            "pasted-digit.",
        ),
    ]


class TargetOptions:
    max_error: Annotated[
        float | None,
        _option(_ABSTAINING, "X", "The highest error among the answers, such as 0.05."),
    ]
    coverage: Annotated[
        float | None,
        _option(_ABSTAINING, "X", "The share of images to answer. Default: about 0.95."),
    ]
    set_coverage: Annotated[
        float | None,
        _option(_ABSTAINING, "X", "How often the prediction set holds the class. Default: 0.9."),
    ]
    by_class: Annotated[
        bool | None,
        _option(
            _ABSTAINING,
            None,
            "Make each guarantee hold for every class. Default: that of the prediction sets, if "
            "a class is rare.",
        ),
    ]
    anomaly_score: Annotated[
        str | None,
        _option(
            _ABSTAINING,
            "NAME",
            "mahalanobis, the default, knn, energy, entropy, top-probability, top-logit, "
            "epistemic or spread.",
        ),
    ]


class SetOptions:
    test: Test
    shift: Shift
    unlabelled: Annotated[
        list[str] | None,
        _option(_SETS, "NAME=DATA", "Like --shift, but its subfolders are not classes."),
    ]
    anomaly: Annotated[
        list[str] | None, _option(_SETS, "NAME=DATA", "Images of no known class. Repeats.")
    ]
    restrict: Annotated[
        list[str] | None, _option(_SETS, "NAME", "Choose only among this --shift set's classes.")
    ]
    corruptions: Annotated[
        str | None,
        _option(
            _SETS,
            "none|quick|all|bar|DIR",
            "quick, the default, is 15 × 3 severities; all is 19 × 5; bar is C-bar. DIR holds "
            "files, as CIFAR-10-C or ImageNet-C do.",
        ),
    ]
    corrupted_images: Annotated[
        int | None,
        _option(_SETS, "N", "Test images to corrupt. Default: ≤ 1,000 for quick, else all."),
    ]
    adapt: Annotated[
        bool | None, _option(_SETS, None, "Also measure each shifted set with adapted batch norm.")
    ]
    sharpness: Annotated[bool | None, _option(_SETS, None, "Also measure how flat the loss is.")]


class CriteriaOptions:
    goal: Annotated[
        str | None,
        _option(
            _VERDICT,
            "SET",
            "A shifted set's name, test, corrupted, balanced or worst-group. "
            "Default: the shifted sets, else the corruptions.",
        ),
    ]
    max_clean_loss: Annotated[
        float | None,
        _option(_VERDICT, "X", "The test accuracy that a method may lose. Default: 0.02."),
    ]
    max_cost: Annotated[
        float | None,
        _option(_VERDICT, "X", "The longest training time, as a multiple of the baseline's."),
    ]


class PlanOptions:
    methods: Annotated[
        str | None,
        _option(
            _MAIN,
            "SPEC,SPEC…",
            "What to compare. Default: erm, erm for twice the epochs, and useful+augmix; or "
            "erm,probe,wise,bang if pretrained.",
        ),
    ]
    seeds: Annotated[int | None, _option(_MAIN, "N", "Runs for each method. Default: 3.")]
    folds: Annotated[
        int | None,
        _option(
            _MAIN,
            "N",
            "Cross-validate in place of seeds. Default: 5, for under 1,000 images and no --test.",
        ),
    ]
    controls: Annotated[
        bool | None,
        _option(_VERDICT, None, "Add the plain way to spend the time of each costly method."),
    ]
    workers: Workers
    scheduler: Scheduler


class RunOptions:
    method: Annotated[
        str | None,
        _option(_MAIN, "SPEC", "Such as anchor:mask=0.1+mixup. Default: erm.", "--method"),
    ]
    seed: Seed
    model: Annotated[str | None, _option(_TRAINING, "NAME", _MODELS)]


class MetadataOptions:
    classes: Annotated[
        str | None, _option(_FOREIGN, "A,B…|FILE", "The class names, in the order of the outputs.")
    ]
    size: Annotated[int | None, _option(_FOREIGN, "PX", "The side of the square that it sees.")]
    mean: Annotated[
        str | None, _option(_FOREIGN, "R,G,B", "Subtracted from pixels that run from 0 to 1.")
    ]
    std: Annotated[str | None, _option(_FOREIGN, "R,G,B", "What the pixels are then divided by.")]


class DeviceOptions:
    device: Device
