"""What labelling tools export: their own columns, and the paths of their servers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from layout_toys import NUMBERS, PETS, as_csv, as_jsonl, each, lines, pictures, png, read, write

from shiftproof import InputError, InputWarning
from shiftproof.field.images.listing import FieldListing
from shiftproof.field.options import FieldOptions

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.InputWarning")
IMAGES = pictures("photos/pet {i}.png")
WHEN = "2024-05-01T10:00:00Z"


def task(i, label, **more):
    choice = {"from_name": "kind", "type": "choices", "value": {"choices": [label]}}
    return {
        "id": i,
        "annotations": [{"id": i, "completed_by": 1, "result": [choice], "was_cancelled": False}],
        "predictions": [{"result": [choice | {"value": {"choices": ["bird"]}}]}],
        "file_upload": f"0a1b2c3d-pet_{i}.png",
        "data": {"image": f"/data/upload/7/0a1b2c3d-pet_{i}.png"},
    } | more


def labelbox(i, questions):
    return {
        "data_row": {
            "id": f"ck{i}",
            "external_id": f"pet {i}.png",
            "row_data": f"https://storage.example/ck{i}-pet%20{i}.png?Expires=1",
            "details": {"dataset_name": "pets"},
        },
        "media_attributes": {"height": 8, "width": 8, "mime_type": "image/png"},
        "projects": {
            "cl1": {
                "name": "Pets",
                "labels": [
                    {
                        "label_kind": "Default",
                        "id": f"l{i}",
                        "annotations": {"objects": [], "classifications": questions},
                    }
                ],
            }
        },
    }


def radio(question, answer):
    return {"name": question, "radio_answer": {"name": answer, "value": answer.upper()}}


def labelbox_v1(label):
    answer = {"title": label, "value": label.upper()}
    return {"objects": [], "classifications": [{"title": "kind", "answer": answer}]}


def via(i, attributes):
    return {"filename": f"pet {i}.png", "size": 70, "regions": [], "file_attributes": attributes}


VIA_HEADER = "filename,file_size,file_attributes,region_count,region_id"
VIA_HEADER += ",region_shape_attributes,region_attributes"
VIA_3_ATTRIBUTES = {"1": {"aname": "kind", "type": 3, "options": {"0": "cat", "1": "dog"}}}
EXPORTS = {
    "label-studio.json": each(task),
    "label-studio-min.json": each(
        lambda i, x: (
            {"image": f"/data/local-files/?d=photos/pet%20{i}.png", "id": i, "choice": x}
            | {"annotator": 1, "annotation_id": i, "created_at": WHEN, "lead_time": 1.5}
        )
    ),
    "label-studio.csv": lines(
        "annotation_id,annotator,choice,created_at,id,image,lead_time,updated_at",
        f"{{i}},1,{{label}},{WHEN},{{i}},/data/upload/7/0a1b2c3d-pet_{{i}}.png,1.5,{WHEN}",
    ),
    "label-studio-own-names.tsv": lines(
        "annotation_id\tannotator\tanimal\tid\tshot\tlead_time",
        "{i}\t1\t{label}\t{i}\ts3://bucket/pets/pet {i}.png\t1.{i}",
    ),
    "cvat.xml": '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    + lines("", '<image id="{i}" name="pet {i}.png"><tag label="{label}" source="manual"/></image>')
    + "</annotations>",
    "datumaro.json": {
        "info": {},
        "categories": {"label": {"labels": [{"name": "cat"}, {"name": "dog"}]}},
        "items": each(
            lambda i, x: {
                "id": f"pet {i}",
                "annotations": [{"type": "label", "label_id": int(NUMBERS[i])}],
            }
        ),
    },
    "roboflow.csv": "filename, Unlabeled, cat, dog\n"
    + "".join(each(lambda i, x: f"pet {i}.png, 0, {int(x == 'cat')}, {NUMBERS[i]}\n")),
    "roboflow-names.csv": lines("filename,label", "pet-{i}_png.rf.0a1b2c3d4e5f.jpg,{label}"),
    "via.csv": as_csv(
        [
            VIA_HEADER.split(","),
            *each(lambda i, x: [f"pet {i}.png", 70, json.dumps({"kind": x}), 0, 0, "{}", "{}"]),
        ]
    ),
    "via.json": {f"pet {i}.png70": via(i, {"kind": x}) for i, x in PETS.items()},
    "via-project.json": {
        "_via_settings": {"project": {"name": "pets"}},
        "_via_img_metadata": {f"{i}": via(i, {"kind": {x: True}}) for i, x in PETS.items()},
    },
    "via-3.json": {
        "project": {"pname": "pets"},
        "attribute": VIA_3_ATTRIBUTES,
        "file": {f"{i}": {"fid": f"{i}", "fname": f"pet {i}.png"} for i in PETS},
        "view": {f"{i + 9}": {"fid_list": [i]} for i in PETS},
        "metadata": {f"m{i}": {"vid": f"{i + 9}", "av": {"1": n}} for i, n in NUMBERS.items()},
    },
    "labelbox.ndjson": as_jsonl(each(lambda i, x: labelbox(i, [radio("kind", x)]))),
    "labelbox-checklist.ndjson": as_jsonl(
        each(lambda i, x: labelbox(i, [{"name": "kind", "checklist_answers": [{"name": x}]}]))
    ),
    "labelbox-v1.json": each(
        lambda i, x: {
            "ID": f"ck{i}",
            "Labeled Data": f"https://storage.example/ck{i}-pet%20{i}.png?Expires=1",
            "Label": labelbox_v1(x),
            "External ID": f"pet {i}.png",
        }
    ),
    "labelbox-v1.csv": as_csv(
        [
            ["ID", "DataRow ID", "Labeled Data", "Label", "Created By", "External ID"],
            *each(
                lambda i, x: (
                    [
                        i,
                        i,
                        f"https://a.example/{i}",
                        json.dumps(labelbox_v1(x)),
                        "ann",
                        f"pet {i}.png",
                    ]
                )
            ),
        ]
    ),
    "azure.jsonl": as_jsonl(
        each(
            lambda i, x: {
                "image_url": f"AmlDatastore://store/pets/pet {i}.png",
                "image_details": {"format": "png", "width": "8px", "height": "8px"},
                "label": x,
                "label_confidence": 1.0,
            }
        )
    ),
    "azure.csv": lines(
        "Url,Label,LabelConfidence", "azureml://datastores/s/paths/pet {i}.png,{label},1"
    ),
    "coco.json": {
        "images": each(lambda i, x: {"id": i + 1, "file_name": f"UI/2024/pet {i}.png"}),
        "annotations": each(lambda i, x: {"image_id": i + 1, "category_id": int(NUMBERS[i]) + 1}),
        "categories": [{"id": 2, "name": "dog"}, {"id": 1, "name": "cat"}],
    },
    "vertex.csv": lines("", "gs://bucket/pets/pet {i}.png,{label}"),
    "vertex-use.csv": lines("", "UNASSIGNED,gs://bucket/pets/pet {i}.png,{label}"),
    "vertex.jsonl": as_jsonl(
        each(
            lambda i, x: {
                "imageGcsUri": f"gs://bucket/pet {i}.png",
                "classificationAnnotation": {
                    "displayName": x,
                    "annotationResourceLabels": {"displayName": "batch 1"},
                },
                "dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": "training"},
            }
        )
    ),
    "google-labeling.jsonl": as_jsonl(
        each(
            lambda i, x: {
                "name": f"projects/p/examples/{i}",
                "imagePayload": {"mimeType": "IMAGE_PNG", "imageUri": f"gs://b/pet {i}.png"},
                "annotations": [{"annotationValue": {"annotationSpec": {"displayName": x}}}],
            }
        )
    ),
    "sagemaker.manifest": as_jsonl(
        each(
            lambda i, x: {
                "source-ref": f"s3://bucket/pet {i}.png",
                "job": int(NUMBERS[i]),
                "job-metadata": {"class-name": x, "confidence": 0.9},
            }
        )
    ),
    "fiftyone.json": {
        "classes": ["cat", "dog"],
        "labels": {f"pet {i}": int(n) for i, n in NUMBERS.items()},
    },
    "create-ml.json": each(lambda i, x: {"image": f"pet {i}.png", "annotations": [x]}),
    "make-sense.json": each(lambda i, x: {"image": f"pet {i}.png", "annotations": f'["{x}"]'}),
    "by-name.json": {f"pet {i}.png": x for i, x in PETS.items()},
    "by-class.json": {x: [f"pet {i}.png" for i in PETS if PETS[i] == x] for x in ("cat", "dog")},
    "pandas.json": {
        "file": {f"{i}": f"pet {i}.png" for i in PETS},
        "label": {f"{i}": x for i, x in PETS.items()},
    },
    "pandas.csv": lines(",fname,target", "{i},/home/ann/pets/photos/pet {i}.png,{label}"),
    "windows.csv": lines("Image Path;Class", r"C:\Users\Ann\Photos\PET {i}.PNG;{label}"),
    "pipes.csv": lines("path|label", "pet {i}.png|{label}"),
    "markdown.txt": lines("| path | label |\n|---|:-:|", "| pet {i}.png | {label} |"),
    "list.txt": lines("", "photos/pet {i}.png {label}"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_by_its_path_by_its_folder_and_from_afar(tmp_path, name):
    write(tmp_path / "both", IMAGES | {name: EXPORTS[name]})
    assert read(tmp_path / "both" / name) == {"train": PETS}
    assert read(tmp_path / "both") == {"train": PETS}
    table = write(tmp_path / "apart", {name: EXPORTS[name]}) / name
    with pytest.raises(InputError, match=r"there is no file.*--image-root"):
        read(table)
    assert read(table, image_root=tmp_path / "both/photos") == {"train": PETS}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_labels_the_field(tmp_path, name):
    write(tmp_path, IMAGES | {name: EXPORTS[name]})
    options = FieldOptions(field=[tmp_path / image for image in IMAGES], labels=tmp_path / name)
    labels = FieldListing.open(options, tmp_path / "out", ["cat", "dog"]).ledger.labels()
    assert {row: entry.label for row, entry in labels.items()} == PETS


def stored(i, label):
    """As Label Studio writes each annotation into its target storage."""
    own = task(i, label)
    return own["annotations"][0] | {"task": {"id": i, "data": own["data"]}}


@pytest.mark.parametrize(("form", "suffix"), [(task, ".json"), (stored, ".json"), (stored, "")])
def test_a_file_for_each_image_is_an_export_too(tmp_path, form, suffix):
    write(tmp_path, IMAGES | {f"tasks/{i + 100}{suffix}": form(i, x) for i, x in PETS.items()})
    assert read(tmp_path) == {"train": PETS}


def test_labelme_keeps_its_flags_beside_each_image(tmp_path):
    for i, label in PETS.items():
        flags = {name: name == label for name in ("cat", "dog")}
        note = {"version": "5.4.1", "flags": flags, "shapes": [], "imagePath": f"{i}.png"}
        write(tmp_path / f"day{i // 3}", {f"{i}.png": png(i), f"{i}.json": note})
    assert read(tmp_path) == {"train": PETS}
    write(tmp_path, {"day1/5.json": note | {"flags": {"__ignore__": True, "cat": False}}})
    assert read(tmp_path) == {"train": {i: PETS[i] for i in range(5)}}


@pytest.mark.parametrize("in_folders", [False, True])
def test_what_roboflow_calls_unlabeled_is_left_out_and_counted(tmp_path, in_folders):
    table = EXPORTS["roboflow.csv"].replace("pet 5.png, 0, 0, 1", "pet 5.png, 1, 0, 0")
    folders = pictures("{label}/{i}.png", 0, PETS | {5: "Unlabeled"})
    with pytest.warns(InputWarning, match="left out 1 image with no label"):
        found = read(write(tmp_path, folders if in_folders else IMAGES | {"_classes.csv": table}))
    assert found == {"train": {i: PETS[i] for i in range(5)}}


BOX = {"x": 1, "y": 1, "width": 4, "height": 4}
BOXES = {
    "coco.json": EXPORTS["coco.json"]
    | {"annotations": [x | {"bbox": [1, 1, 4, 4]} for x in EXPORTS["coco.json"]["annotations"]]},
    "table.csv": lines("filename,width,class,xmin,ymin,xmax,ymax", "pet {i}.png,8,{label},1,1,5,5"),
    "cvat.xml": EXPORTS["cvat.xml"].replace("<tag", "<box"),
    "label-studio.json": each(
        lambda i, x: task(
            i, x, annotations=[{"result": [{"value": BOX | {"rectanglelabels": [x]}}]}]
        )
    ),
    "via.csv": as_csv(
        [
            VIA_HEADER.split(","),
            *each(
                lambda i, x: [
                    f"pet {i}.png",
                    70,
                    "{}",
                    1,
                    0,
                    json.dumps(BOX),
                    json.dumps({"kind": x}),
                ]
            ),
        ]
    ),
    "create-ml.json": each(
        lambda i, x: {"image": f"pet {i}.png", "annotations": [{"label": x, "coordinates": BOX}]}
    ),
}


@pytest.mark.parametrize("name", BOXES)
def test_boxes_are_refused_as_boxes(tmp_path, name):
    write(tmp_path, IMAGES | {name: BOXES[name]})
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"{name}: holds boxes"):
            read(data)


@pytest.mark.parametrize(
    ("images", "notes", "content"),
    [
        ("images/{split}/{{i}}.png", "labels/{split}/{i}.txt", "0 0.5 0.5 0.2 0.2\n"),
        ("{split}/images/{{i}}.png", "{split}/labels/{i}.txt", "1 0.1 0.1 0.9 0.1 0.5 0.9\n"),
        ("{split}/{{i}}.png", "{split}/{i}.xml", "<annotation><object><bndbox></bndbox>"),
        ("{split}/{{i}}.png", "{split}/{i}.json", {"flags": {}, "shapes": [{"points": []}]}),
    ],
)
def test_boxes_in_a_file_for_each_image_are_refused_too(tmp_path, images, notes, content):
    for split in ("train", "val"):
        write(tmp_path, pictures(images.format(split=split)))
        write(tmp_path, {notes.format(split=split, i=i): content for i in PETS})
    with pytest.raises(InputError, match="holds boxes"):
        read(tmp_path)


def test_whole_scenes_are_classified_on_request(tmp_path):
    write(tmp_path, IMAGES | {"a.csv": BOXES["table.csv"]})
    assert read(tmp_path, label_column="class") == {"train": PETS}


@pytest.mark.parametrize("header", ["RelativePath,File", "Directory,FileName", "path,filename"])
def test_a_column_of_folders_is_joined_to_the_one_of_names(tmp_path, header):
    write(tmp_path, {f"site{i // 3}/card/IMG_{i % 3}.JPG": png(i) for i in PETS})
    rows = each(lambda i, x: f"top,site{i // 3}\\card,IMG_{i % 3}.JPG,false,{x},{i}\n")
    write(tmp_path, {"a.csv": f"RootFolder,{header},DeleteFlag,Species,Count\n" + "".join(rows)})
    assert read(tmp_path / "a.csv") == read(tmp_path) == {"train": PETS}


def test_two_choices_in_a_cell_are_refused_by_the_line(tmp_path):
    both = '"{""choices"": [""dog"", ""cat""]}"'
    content = EXPORTS["label-studio.csv"].replace("dog", both, 1)
    with pytest.raises(InputError, match=r"a\.csv:3: has 2 labels"):
        read(write(tmp_path, IMAGES | {"a.csv": content}) / "a.csv")


def test_vertex_names_the_splits(tmp_path):
    uses = ["training", "", "TRAIN", "validation", "test", "test"]
    table = "".join(f"{uses[i]},gs://b/pet {i}.png,{x}\n" for i, x in PETS.items())
    assert read(write(tmp_path, IMAGES | {"a.csv": table}) / "a.csv") == {
        "train": {0: "cat", 1: "dog", 2: "dog"},
        "validation": {3: "cat"},
        "test": {4: "cat", 5: "dog"},
    }


def test_vertex_names_them_in_json_too(tmp_path):
    content = EXPORTS["vertex.jsonl"].replace('"training"', '"test"', 2)
    found = read(write(tmp_path, IMAGES | {"a.jsonl": content}) / "a.jsonl")
    assert found == {"test": {0: "cat", 1: "dog"}, "train": {i: PETS[i] for i in range(2, 6)}}


def test_skipped_tasks_are_left_out_and_counted(tmp_path):
    tasks = each(task)
    tasks[0]["annotations"], tasks[1]["annotations"][0]["was_cancelled"] = [], True
    with pytest.warns(InputWarning, match="left out 2 rows with no label"):
        found = read(write(tmp_path, IMAGES | {"a.json": tasks}) / "a.json")
    assert found == {"train": {i: PETS[i] for i in range(2, 6)}}


def test_annotators_who_disagree_are_refused_by_the_entry(tmp_path):
    tasks = each(task)
    tasks[2]["annotations"] += task(2, "cat")["annotations"]
    with pytest.raises(InputError, match="entry 3: has 2 labels, 'dog', 'cat'"):
        read(write(tmp_path, IMAGES | {"a.json": tasks}) / "a.json")


def two_questions(i, label):
    record = task(i, label)
    light = {"from_name": "light", "value": {"choices": ["day"]}}
    record["annotations"][0]["result"].append(light)
    return record


@pytest.mark.parametrize(
    "content",
    [
        each(two_questions),
        each(lambda i, x: labelbox(i, [radio("light", "day"), radio("kind", x)])),
        {f"{i}": via(i, {"light": "day", "kind": x}) for i, x in PETS.items()},
    ],
)
def test_of_two_questions_an_option_names_one(tmp_path, content):
    table = write(tmp_path, IMAGES | {"a.json": content}) / "a.json"
    with pytest.raises(InputError, match="--label-column"):
        read(table)
    assert read(table, label_column="kind") == {"train": PETS}


def test_columns_that_could_be_either_are_named_with_their_option(tmp_path):
    content = lines("mask,shot,light,kind", "mask{i}.png,pet {i}.png,day,{label}")
    table = write(tmp_path, IMAGES | {"a.csv": content}) / "a.csv"
    with pytest.raises(InputError, match=r"'mask', 'shot'.*--path-column"):
        read(table)
    with pytest.raises(InputError, match="--label-column one of 'light', 'kind'"):
        read(table, path_column="shot")
    with pytest.raises(InputError, match="did you mean 'kind'"):
        read(table, path_column="shot", label_column="kinds")
    assert read(table, path_column="shot", label_column="Kind") == {"train": PETS}


def test_a_column_that_is_not_called_so_never_becomes_the_labels(tmp_path):
    write(tmp_path, IMAGES | {"a.csv": lines("path,kind", "pet {i}.png,{label}")})
    for data in (tmp_path, tmp_path / "a.csv"):
        with pytest.raises(InputError, match=r"no column `label`.*--label-column one of 'kind'"):
            read(data)
        assert read(data, label_column="kind") == {"train": PETS}


def test_a_named_column_may_be_absent_only_where_no_other_could_be_meant(tmp_path):
    write(tmp_path, IMAGES | {"a.csv": lines("path,label,purpose", "pet {i}.png,{label},check")})
    assert read(tmp_path / "a.csv", label_column="dx", path_column="shot") == {"train": PETS}
    write(tmp_path, {"a.csv": lines("path,label,finer", "pet {i}.png,{label},tabby")})
    with pytest.raises(InputError, match=r"has no column 'dx'.*'finer'"):
        read(tmp_path / "a.csv", label_column="dx")


def test_a_name_that_fits_two_images_is_never_guessed(tmp_path):
    files = pictures("a/{i}.png") | pictures("b/{i}.png", 10)
    table = (
        write(tmp_path, files | {"a.csv": lines("path,label", "/srv/{i}.png,{label}")}) / "a.csv"
    )
    with pytest.raises(InputError, match=r"a\.csv:2: '/srv/0.png' could be .*--image-root"):
        read(table)
    assert read(table, image_root=tmp_path / "a") == {"train": PETS}


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    files = pictures("a/{i}.png") | {"a.csv": lines("path,label", "/srv/a/{i}.png,{label}")}
    files["b/3.png"] = files.pop("a/3.png")
    with pytest.raises(InputError, match=r"a\.csv:5: there is no file"):
        read(write(tmp_path, files) / "a.csv")


KEYS = "images annotations categories data result value label labels image items classes id"
ANY_JSON = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "cat", "photos/pet 0.png", "[", '["a"]']),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*KEYS.split(), "source-ref", ""]), inner, max_size=4)
    ),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("any"), IMAGES)


@given(ANY_JSON, st.sampled_from(["any.json", "any.jsonl"]))
def test_any_json_gives_its_one_image_or_our_own_error(folder, content, name):
    try:
        found = read(write(folder, {name: json.dumps(content)}) / name)
    except InputError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert list(found["train"]) == [0]
