"""What people and their tools call files, folders and columns. The readers hold no such names."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from shiftproof.data.class_names import match_key

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".avif", ".pbm", ".pgm", ".ppm", ".heic", ".heif", ".hif", ".dcm", ".dicom"),
}
# Images that a user would expect to count, so passing over them in silence would mislead.
UNSUPPORTED_SUFFIXES = {
    *(".jp2", ".jxl", ".psd", ".svg", ".tga", ".exr"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
}
TABLE_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".lst"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".manifest"), "json"),
    ".xml": "xml",
    ".parquet": "parquet",
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods", ".numbers"), "workbook"),
}
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_CELLS = {**SPLITS, "unassigned": "train", "dev": "validation", "eval": "test"}

# Each column's headings as `plain` spells them, in ranks. The first rank that a table has wins.
HEADINGS = {
    "path": (
        "path",
        "filepath imagepath",
        "file filename image",
        "imagename imagefile imagefilename imgpath imgname filepaths imageurl imagegcsuri "
        "gcsfilepath sourceref externalid fname",
        "imageid imgid img photo picture url",
        "id idcode",
        "name",
    ),
    "label": (
        "label",
        "class category",
        "labels choice classname labelname categoryname displayname",
        "target classes classid labelid categoryid finelabel groundtruth diagnosis species breed",
    ),
    "split": ("split", "mluse"),
    "group": ("group",),
    "unit": ("unit",),
}
PATH_HEADINGS = set(" ".join(HEADINGS["path"][:3]).split())
PLAIN = {*PATH_HEADINGS, "label", "class", "category"}
OWN_HEADINGS = {*PLAIN, *HEADINGS, "purpose", "fingerprint"}
FOLDER_HEADINGS = {"relativepath", "folder", "subfolder", "folderpath", "directory", "dir", "path"}
BOX_HEADINGS = {
    *("bbox", "bboxes", "boxes", "boundingbox", "boundingpoly", "segmentation", "polygon"),
    *("xmin", "x1", "topx", "xcenter", "coordinates", "shapeattributes", "regionshapeattributes"),
    *("rectanglelabels", "polygonlabels"),
}
ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NV", "#N/D"}  # A spreadsheet's
NO_CLASS = {"unlabeled", "unlabelled", "__ignore__"}  # Roboflow's, ours and Labelme's
# The widest kind of unit comes first. Each may be followed by one of the `ID_WORDS`.
UNIT_WORDS = (
    *("patient", "participant", "person", "individual", "case", "video", "clip", "sequence"),
    *("seq", "lesion", "specimen", "slide", "study"),
)
ID_WORDS = {"id", "ids", "uid", "uuid", "no", "nr", "num", "number", "serial"}
# What tools write beside the labels. None is chosen unless an option names it.
BOOKKEEPING = {
    *("", "id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"),
    *("size", "filesize", "width", "height", "isvalid", "usage", "predictions", "metadata"),
    *("regioncount", "regionid", "regionshapeattributes", "shapeattributes"),
    *("annotationresourcelabels", "labelconfidence"),
}
EXPORT_HEADINGS = {"annotationid", "regioncount", "labeleddata"}  # Label Studio, VIA, Labelbox
PREDICTION_HEADINGS = {"confidence", "abstain"}
SCORE_HEADINGS = {"confidence", "probability", "prob", "prediction", "predicted"}  # Other tools'

# Names of files, without their suffixes.
NO_LABELS = re.compile(r"to-label.*|.*submission.*|readme.*|licen[cs]e.*|~\$.*", re.IGNORECASE)
LABEL_MAP = re.compile(r"labels?|.*(map|classes|names?|synsets|categories).*", re.IGNORECASE)
_TABLE_WORDS = {"metadata", "labels", "label", "annotations", "truth", "classes", *SPLITS}
# Words in the names of folders that only store images, or only tables.
_STORAGE_WORDS = {
    *("image", "images", "img", "imgs", "photos", "pictures", "jpeg", "jpg", "png", "data"),
    *("dataset", "set", "input", "files", "upload", "part", "batch", "day", "session"),
}
IMAGE_FOLDERS = {"images", "imgs", "jpegimages"}
TABLE_FOLDERS = {"annotations", "labels", "meta", "metadata", "splits", "lists", "csv", "tables"}

_IMAGE_NAME = re.compile(
    rf"(?<=.)({'|'.join(map(re.escape, IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES))})\b", re.IGNORECASE
)


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def end_of_image_name(text: str) -> int:
    """Where the last name of an image file in `text` ends, or 0."""
    return max((match.end() for match in _IMAGE_NAME.finditer(text)), default=0)


def is_image_name(cell: str) -> bool:
    """Also for an address with a query after the name."""
    end = end_of_image_name(cell)
    return end > 0 and cell[end:].strip()[:1] in ("", "?")


def format_of(file: Path) -> str | None:
    """Label Studio calls the file of each task by its number alone."""
    return "json" if file.name.isdecimal() else TABLE_FORMATS.get(file.suffix.lower())


def is_in_memory(table: Path) -> bool:
    return re.fullmatch("<.+>", str(table)) is not None


def position(table: Path, line: int) -> str:
    """Where a row is: "line 7", or "entry 7" in a format whose lines say nothing."""
    if is_in_memory(table):
        return f"position {line}"
    has_lines = table.suffix.lower() not in (".json", ".xml", ".parquet")
    return f"{'line' if has_lines else 'entry'} {line}"


def place(table: Path, line: int) -> str:
    where = position(table, line)
    return f"{table}:{line}" if where.startswith("line") else f"{table}, {where}"


def words(name: str) -> list[str]:
    """Those of "ISIC_2019_TrainingInput" are isic, training and input."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=train|.test)(?=set|im|data)", " ", name)
    return re.findall(r"[^\W\d_]+", match_key(spaced))


def split_in(name: str) -> str | None:
    """The one split that a name such as "seg_train" or "test1" mentions."""
    splits = {SPLITS[word] for word in words(name) if word in SPLITS}
    return splits.pop() if len(splits) == 1 else None


def own_words(name: str) -> list[str]:
    """What a folder's name says, apart from its split and that it stores images."""
    return [word for word in words(name) if word not in SPLITS and word not in _STORAGE_WORDS]


def only_store(names: Sequence[str]) -> bool:
    """Whether folders such as images and masks, or part_1 and part_2, are no classes."""
    owns = [tuple(own_words(name)) for name in names]
    counts = Counter(owns)
    storage = [
        len(own) < len(words(name)) and (not own or counts[own] > 1)
        for name, own in zip(names, owns, strict=True)
    ]
    return 2 * sum(storage) > len(names) or not IMAGE_FOLDERS.isdisjoint(map(match_key, names))


def is_no_class(name: str) -> bool:
    """Such as "unknown", "images" and "test1"."""
    return bool(words(name)) and set(own_words(name)) <= {"unknown", "unlabeled", "unlabelled"}


def is_named_for_labels(table: Path) -> bool:
    return not _TABLE_WORDS.isdisjoint(words(table.stem))
