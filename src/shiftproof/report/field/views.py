"""The values that the page's sections show. Parts are rounded so that they add up."""

from typing import Any

from shiftproof.report.field import findings, wording
from shiftproof.report.field.findings import Record, apportioned
from shiftproof.report.sections.confusion import Matrix, matrix_of

_READS = {
    "pooled": "the whole picture",
    "layout": "where its edges lie",
    "patches": "its oddest patches",
    "logits": "the whole picture, after training on yours",
}


def opening(results: Record) -> tuple[str, list[str]]:
    """The finding, and the other sentences of the first screen."""
    field, auto = results["field"], findings.own_model(results)
    accuracy, drift = wording.accuracy_sentence(field), wording.drift_sentence(field)
    ground = wording.ground_sentence(field, auto)
    decision = wording.decision_sentences(field, fitted=findings.is_fitted(results))
    has_figure, watched = field["accuracy"] is not None, findings.watched(field)
    finding = accuracy
    if ground and findings.is_unverified(field):
        finding, _, ground = ground.partition(". ")
        finding += "."
    elif watched and findings.is_measured(watched[0]):
        finding = decision[0]
    elif drift and not has_figure:
        finding = drift
    lines = [
        ground,
        wording.earlier_model_sentence(results),
        drift,
        *decision,
        None if has_figure else accuracy,  # A figure stands among the headline's.
        *([] if has_figure else wording.evidence_sentences(field, trains=bool(auto))),
        *(wording.few_parts_sentence(field, kind) for kind in ("unit", "group") if has_figure),
        wording.comparison_sentence(results),
    ]
    return finding, [line for line in lines if line and line != finding]


def abstentions(field: Record) -> dict[str, str]:
    """The share of the field for each reason. An image counts for its first reason."""
    found = field["abstention"]
    # Release 0.2.0 counted an anomalous image as unsure too.
    unsure = found["rate"] - found["anomalous"] - found.get("unverified", 0)
    rates = {"anomalous": found["anomalous"], "unsure": round(unsure, 9)}
    rates |= {"unverified": found["unverified"]} if found.get("unverified") else {}
    parts = apportioned(list(rates.values()), round(100 * found["rate"]))
    return {
        reason: f"{part}%" if part or not rate else "<1%"
        for (reason, rate), part in zip(rates.items(), parts, strict=True)
    }


def members(auto: Record) -> tuple[list[Record], str]:
    """Those in the model, and its size. Each bears its part of what the files hold besides."""
    used = [each for each in auto["backbones"] if each["used"]]
    unit, tenths = ("MB", 10) if auto["megabytes"] >= 1 else ("kB", 10_000)
    total = round(tenths * auto["megabytes"])
    sizes = apportioned([each["megabytes"] for each in used], total)
    weights = apportioned([each.get("share", 1) for each in used], 100)
    rows: list[Record] = [
        each
        | {
            "reads": _READS[each.get("reads", "pooled")],
            "weight": f"{weight}%" if "share" in each else None,
            "bytes": f"{size / 10:,.1f} {unit}",
        }
        for each, size, weight in zip(used, sizes, weights, strict=True)
    ]
    return rows, f"{total / 10:,.1f} {unit}"


def classes(results: Record) -> list[dict[str, Any]]:
    """Each with its pictures, the doubtful first."""
    field, auto = results["field"], results.get("auto") or {}
    pictures = {row["class"]: row for row in field["gallery"]}
    mix = zip(results["classes"], auto.get("training_mix", ()), strict=False)
    rows = (
        findings.by_doubt(field, auto)
        if field["images"]
        else [{"class": name, "usual": usual} for name, usual in mix]
    )
    return [{"training": [], "field": [], **row, **pictures.get(row["class"], {})} for row in rows]


def confusion(field: Record) -> Matrix | None:
    cells = field.get("confusion")
    return matrix_of("field", cells, len(field["classes"])) if cells else None


def parts(field: Record) -> dict[str, list[Record]]:
    """The units and the groups that the data names. The weakest come first, the unlabelled last."""
    return {
        kind: sorted(
            rows, key=lambda x: (x["right"] / x["labels"] if x["labels"] else 2, -x["labels"])
        )
        for kind in ("group", "unit")
        if (rows := field.get(f"by_{kind}")) and field["accuracy"] is not None
    }
