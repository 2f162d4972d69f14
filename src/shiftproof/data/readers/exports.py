"""JSON and XML, as labelling tools write them. Each shape becomes one record for each image."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from shiftproof.core.errors import InputError
from shiftproof.core.text import a_few
from shiftproof.data.limits import check_images
from shiftproof.data.readers.conventions import HEADINGS, SPLIT_CELLS, is_image_name, place, plain
from shiftproof.data.readers.delimited import read_text, unfenced
from shiftproof.data.readers.sheet import Row, Sheet, as_cell

Record = Mapping[str, Any]

# Numbers stay text, as typed.
JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_SPACE = re.compile(r"\s*")
_MISSHAPEN = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_REMEDY = "Export a CSV file with a column of images and one of labels."


def read_json(file: Path, encoding: str | None) -> Sheet:
    """One document, or one record on each line."""
    try:
        values = list(_values("".join(unfenced(read_text(file, encoding)))))
        is_document = len(values) == 1 and file.suffix.lower() in (".json", "")
        if is_document or (len(values) == 1 and isinstance(values[0][1], list)):
            values = list(enumerate(_records(values[0][1]), 1))
        return sheet_of(file, values)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}:{error.lineno}: is not valid JSON ({error.msg}). Repair it, or export it anew."
        ) from error
    except InputError:
        raise
    except _MISSHAPEN as error:
        top = values[0][1] if not isinstance(error, RecursionError) else None
        keys = f" (it has the keys {a_few(list(top))})" if isinstance(top, dict) else ""
        raise InputError(f"{file}: is no list of images and labels{keys}. {_REMEDY}") from error


def read_xml(file: Path, encoding: str | None) -> Sheet:
    """CVAT's format for images, whose tags label whole images."""
    try:
        root = ElementTree.fromstring(read_text(file, encoding).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{file}: is not valid XML ({error}). Export it anew.") from error
    records = [
        {"path": image.get("name"), "label": [tag.get("label") for tag in image.iter("tag")]}
        | {"bbox": [] if image.findall("tag") else [shape.tag for shape in image]}
        | {"split": SPLIT_CELLS.get(plain(image.get("subset", "")))}
        for image in root.iter("image")
    ]
    if not any(record["label"] or record["bbox"] for record in records):
        raise InputError(f"{file}: has no <image> with a <tag>, as CVAT writes them. {_REMEDY}")
    return sheet_of(file, enumerate(records, 1))


def sheet_of(file: Path, records: Iterable[tuple[int, Record]]) -> Sheet:
    rows = []
    for line, record in records:
        found: dict[str, list[str]] = defaultdict(list)
        try:
            for key, value in _own_labels(record).items():
                for heading, text in leaves(value, str(key)):
                    found[heading].append(text)
        except _MISSHAPEN as error:
            raise InputError(
                f"{place(file, line)}: is no image with its labels, as tools write them. {_REMEDY}"
            ) from error
        if found:
            rows.append(Row(line, {heading: as_cell(texts) for heading, texts in found.items()}))
    check_images(len(rows), file)
    headings = list(dict.fromkeys(heading for row in rows for heading in row.cells))
    return Sheet(file, headings, rows, is_export=True)


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each plain value, with the keys that lead to it."""
    if isinstance(value, dict) and value and all(each is True for each in value.values()):
        value = list(value)  # VIA's ticked boxes
    if isinstance(value, dict) and list(value) == ["choices"]:
        value = value["choices"]  # Label Studio's form for more than one
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from leaves(each, f"{key}.{inner}")
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, key)
    elif value is not None:
        yield key, str(value).strip()


def _values(text: str) -> Iterator[tuple[int, Any]]:
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        value, end = JSON.raw_decode(text, start)
        yield line, value


def _records(top: Any) -> list[Record]:
    match top:
        case list():
            return [_record(each) for each in top]
        case {"images": images, "annotations": boxes, "categories": classes}:  # COCO
            names, own = {each["id"]: each["name"] for each in classes}, defaultdict(list)
            for box in boxes:
                own[box["image_id"]].append(box)
            return [
                {"path": each["file_name"], "label": [names[x["category_id"]] for x in notes]}
                | {"bbox": [x.get("bbox") or x.get("segmentation") for x in notes][:1]}
                for each in images
                for notes in [own[each["id"]]]
            ]
        case {"items": items, "categories": {"label": {"labels": classes}}}:  # Datumaro
            return [
                {
                    "path": item.get("image", {}).get("path") or item["id"],
                    "label": [classes[int(x["label_id"])]["name"] for x in item["annotations"]],
                    "bbox": [x.get("bbox") or x.get("points") for x in item["annotations"]][:1],
                }
                for item in items
            ]
        case {"labels": dict(labels), "classes": list(classes)}:  # FiftyOne
            names = {str(number): name for number, name in enumerate(classes)}
            return [
                {"path": path, "label": [names.get(x, x) for x in _fiftyone_labels(label)]}
                for path, label in labels.items()
            ]
        case {"attribute": dict(), "file": dict(), "view": dict(), "metadata": dict()}:
            return _via_3(top)
        case {"_via_img_metadata": inner} | {"labels": dict(inner)} if not _is_by_column(top):
            return _records(inner)
        case {"data": dict(), "annotations": list()} | {
            "task": dict(),
            "result": list(),
        }:  # One of Label Studio's tasks
            return [top]
        case {"imagePath": path, "flags": dict(flags)}:  # Labelme
            return [
                {
                    "path": path,
                    "label": [x for x in flags if flags[x] and not flags.get("__ignore__")],
                }
            ]
    return _records_by_key(top)


def _records_by_key(top: dict[str, Any]) -> list[Record]:
    if _is_by_column(top):
        columns = (each.values() if isinstance(each, dict) else each for each in top.values())
        return [dict(zip(top, row, strict=True)) for row in zip(*columns, strict=True)]
    lists = {key: each for key, each in top.items() if isinstance(each, list) and each}
    nested = {key: each for key, each in lists.items() if isinstance(each[0], dict | list)}
    if not any(map(is_image_name, top)):
        if nested and set(nested) <= set(SPLIT_CELLS):
            return [{**x, "split": key} for key in nested for x in _records(nested[key])]
        if len(nested) == 1:
            return _records(*nested.values())
        if len(lists) == len(top) and not nested and set(top).isdisjoint(SPLIT_CELLS):
            return [{"path": path, "label": name} for name in top for path in top[name]]
    return [
        {"id": key, **(each if isinstance(each, dict) else {"label": each})}
        for key, each in top.items()
    ]


def _is_by_column(top: dict[str, Any]) -> bool:
    """As pandas writes a table."""
    has_path = any(plain(key) in rank.split() for key in top for rank in HEADINGS["path"])
    return has_path and all(isinstance(each, dict | list) for each in top.values())


def _record(entry: Any) -> Record:
    if isinstance(entry, dict):
        return entry
    path, *labels = [entry] if isinstance(entry, str) else entry
    return {"path": path, "label": labels}


def _fiftyone_labels(label: Any) -> list[str]:
    return [text for key, text in leaves(label) if key in ("", ".label")]


def _via_3(top: dict[str, Any]) -> list[Record]:
    """An answer is the key of an option, and belongs to a view of a file."""
    found: dict[str, dict[str, list[str]]] = {file: defaultdict(list) for file in top["file"]}
    for note in top["metadata"].values():
        own = found[top["view"][note["vid"]]["fid_list"][0]]
        for key, answer in note["av"].items():
            options = top["attribute"][key].get("options")
            texts = [options[x] for x in answer.split(",") if x] if options else [answer]
            own[top["attribute"][key]["aname"]] += texts
    return [
        {"label": list(own.values()), **own, "path": top["file"][file]["fname"]}
        for file, own in found.items()
    ]


def _own_labels(record: Record) -> Record:
    """A tool that names each question gets a column for each, and `label` for all the answers."""
    answers: dict[str, list[str]] = defaultdict(list)
    match record:
        case {"task": {"data": dict(data)}, "result": list()}:  # Label Studio's target storage
            return _own_labels({"data": data, "annotations": [record]})
        case {"data": dict(data), "annotations": list(annotations)}:  # Label Studio
            record = {"data": {key: data[key] for key in data if plain(key) != "label"}}
            for annotation in annotations:
                for result in () if annotation.get("was_cancelled") else annotation["result"]:
                    value = result.get("value", {})
                    chosen = value.get("choices") or [x[-1] for x in value.get("taxonomy", ())]
                    answers[result.get("from_name", "label")] += chosen
                    if not chosen and value.keys() & {"x", "points", "rle"}:
                        record = {**record, "bbox": result.get("type", "box")}
            if any(answers.values()):
                record = {"data": record["data"]}
        case {"data_row": dict(row), "projects": dict(projects)}:  # Labelbox
            record = {"path": row.get("external_id") or row.get("global_key") or row["row_data"]}
            for label in (x for project in projects.values() for x in project["labels"]):
                _add_labelbox_answers(label["annotations"]["classifications"], answers)
        case {"External ID": path, "Label": dict(label)}:  # Labelbox's older form
            record = {"path": path}
            _add_labelbox_answers(label.get("classifications", ()), answers)
        case {"External ID": path, "Label": "Skip"}:
            record = {"path": path}
        case {"source-ref": path}:  # SageMaker
            for key, about in record.items():
                if key.endswith("-metadata"):
                    names = [about.get("class-name"), *about.get("class-map", {}).values()]
                    answers[key.removesuffix("-metadata")] += names
            record = {"source-ref": path} if answers else record
    return {**record, "label": list(answers.values()), **answers} if answers else record


def _add_labelbox_answers(questions: Iterable[Record], answers: dict[str, list[str]]) -> None:
    for question in questions:
        for key in ("radio_answer", "checklist_answers", "answer", "answers"):
            chosen = question.get(key)
            for each in chosen if isinstance(chosen, list) else [chosen]:
                if isinstance(each, dict):  # Free text is no class.
                    answers[_title(question)].append(_title(each))


def _title(feature: Record) -> str:
    return feature.get("name") or feature.get("title") or feature["value"]
