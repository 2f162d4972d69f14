"""Write docs/claims.md, and the first table of docs/results.md, from the results in docs/claims/.

Given the --out of `shiftproof reproduce`, it first takes the results that lie there.
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shiftproof.api.reproduce import CLAIMS, markdown_table
from shiftproof.claims.claim import SCALES, Claim
from shiftproof.claims.findings import HOLDS, NOT_RUN, REVERSED, UNCLEAR

DOCS = Path(__file__).parent.parent / "docs"
RESULTS, PAGE = DOCS / "claims", DOCS / "claims.md"
SUMMARY = DOCS / "results.md"
BEGIN, END = "<!-- From here, written by scripts/claims_page.py. -->", "<!-- To here. -->"

OPENING = """\
Each figure is the gain in accuracy, in points, over plain training at the same cost. Its 95%
interval follows, and it is **bold** if the whole interval lies on one side of zero.
"""

LEGEND = """\
On real shifts, the methods fine-tune DINOv2's last block, and anchoring and FoRDE train heads on
it. The papers' settings are scaled down. Anchoring and FoRDE train from scratch on CIFAR-10, and
are measured on corrupted images. SAM and USEFUL are measured on clean ones, USEFUL with an MLP.
WiSE-FT and BANG start from SigLIP's zero-shot head, and tune at a rate chosen so that it forgets.
With 20 labels, the head of release 0.2.0 read each network's features.
FoRDE is held against a plain ensemble, and joined backbones against the best one alone. The
papers' figures are at their own scale, which is far larger, and we read those with "≈" from a plot.
"""

CLAIMS_OPENING = """\
<!-- Written by scripts/claims_page.py. Edit that, not this. -->

# The papers' claims

Each claim is split into parts that one difference can decide. A part **holds** or is **reversed**
only if its whole 95% interval says so, and is otherwise unclear. Rates differ in points.
A paper's figure is at its own, far larger scale, and "≈" means that we read it from a plot.
[The results](results.md) have a summary, and [Reproducing](reproduce.md) has the method.
"""

PARTS_FOR_PAPER_SCALE = (
    "the number of references in `anchor-references`",
    "the forms of masking in `anchor-masking`",
)


class Line(NamedTuple):
    """`on_shifts` begins a finding of `real-shifts`. `as_published` is a claim and its finding."""

    method: str
    on_shifts: str
    as_published: tuple[str, str] | None
    paper: str
    use: str


LINES = (
    Line(
        "[Joined backbones](field.md)",
        "Joined backbones beat SigLIP",
        None,
        "–",
        "Always. `auto` does it.",
    ),
    Line(
        "[WiSE-FT](methods/merging.md)",
        "WiSE-FT beats fine-tuning",
        ("bang-zero-shot", "WiSE-FT beats fine-tuning (good start)"),
        "≈ +8.3 on ImageNet's shifts",
        "When the network is good in the field before fine-tuning, and worse after.",
    ),
    Line(
        "[BANG](methods/merging.md)",
        "BANG beats fine-tuning",
        ("bang-zero-shot", "BANG beats fine-tuning (good start)"),
        "Above WiSE-FT",
        "Only if `compare` shows a gain over WiSE-FT. We found none.",
    ),
    Line(
        "[Soup](methods/merging.md)",
        "A soup beats fine-tuning",
        None,
        "–",
        "When you have several fine-tunings anyway.",
    ),
    Line(
        "[Anchoring](methods/anchor.md)",
        "Anchoring beats plain heads",
        ("anchor-corruptions", "Masked beats plain, corrupted"),
        "≈ +3.3 on CIFAR-100-C",
        "From scratch, for better calibration under corruption. Try `mask=0` too.",
    ),
    Line(
        "[FoRDE](methods/forde.md)",
        "FoRDE beats plain heads",
        ("forde-corruptions", "It beats an ensemble at equal cost, corrupted"),
        "+2.4 on CIFAR-10-C",
        "When you train an ensemble from scratch, against noise and blur.",
    ),
    Line(
        "[SAM](methods/sam.md)",
        "SAM beats fine-tuning",
        ("useful-accuracy", "SAM beats SGD at equal cost"),
        "–",
        "When you fine-tune, and have no labels from the field.",
    ),
    Line(
        "[USEFUL](methods/useful.md)",
        "USEFUL beats fine-tuning",
        ("useful-mlp", "It beats SGD at equal steps"),
        "Mostly under +1",
        "To find wrong labels. Expect no gain in accuracy.",
    ),
)


def page() -> str:
    recorded = [claim for claim in CLAIMS.values() if _results(claim)]
    others = [claim for claim in CLAIMS.values() if claim not in recorded]
    lines = {
        "Only the paper's scale can decide": [
            *(f"`{claim.name}`" for claim in others if not claim.small),
            *PARTS_FOR_PAPER_SCALE,
        ],
        "Declared, and not yet run": [f"`{claim.name}`" for claim in others if claim.small],
    }
    undecided = [f"{title}: {', '.join(names)}.\n" for title, names in lines.items() if names]
    first_with: dict[str, str] = {}
    sections = (part for claim in recorded for part in _section(claim, first_with))
    return "\n".join([CLAIMS_OPENING, *undecided, *sections])


def results_page() -> str:
    before, rest = SUMMARY.read_text("utf-8").split(BEGIN)
    after = rest[rest.index(END) :]
    return before + "\n".join([BEGIN, "", OPENING, _overview(), LEGEND, after])


def _overview() -> str:
    header = [
        "Method",
        "[Real shifts](claims.md#real-shifts), no labels",
        "With 20 labels",
        "In its paper's setting",
    ]
    rows = [
        [
            line.method,
            *(_gain("real-shifts", f"{line.on_shifts}, with {x} labels") for x in ("no", "20")),
            _gain(*line.as_published) if line.as_published else "–",
            line.paper,
            line.use,
        ]
        for line in LINES
    ]
    return markdown_table([[*header, "Its paper", "When to use it"], *rows])


def _gain(claim: str, text: str) -> str:
    if not (result := _result(CLAIMS[claim], "small")):
        return NOT_RUN
    (finding,) = (each for each in result["findings"] if each["text"] == text)
    return f"**{finding['ours']}**" if finding["outcome"] in (HOLDS, REVERSED) else finding["ours"]


def _result(claim: Claim, scale: str) -> Mapping[str, Any] | None:
    path = RESULTS / f"{claim.name}-{scale}.json"
    return json.loads(path.read_text("utf-8")) if path.is_file() else None


def _results(claim: Claim) -> list[Mapping[str, Any]]:
    return [found for scale in SCALES if (found := _result(claim, scale))]


def _section(claim: Claim, first_with: dict[str, str]) -> Iterator[str]:
    """`first_with` remembers which claim has spelt out each setting."""
    yield f"## `{claim.name}`\n"
    for result in _results(claim):
        figures = f"claims/{claim.name}-{result['scale']}.json"
        first = first_with.setdefault(result["setting"], claim.name)
        setting = result["setting"] if first == claim.name else f"As in [`{first}`](#{first})."
        yield f"{setting} [Each seed's figures]({figures}).\n"
        rows = [_finding(x) for x in result["findings"] if not _is_in_overview(claim, x["text"])]
        if len(rows) < len(result["findings"]):
            yield "The main parts are in [the summary](results.md#what-the-methods-gain).\n"
        yield markdown_table([["Part", "Difference", "Verdict"], *rows])


def _is_in_overview(claim: Claim, text: str) -> bool:
    begun = tuple(f"{line.on_shifts}, with" for line in LINES)
    return claim.name == "real-shifts" and text.startswith(begun)


def _finding(finding: Mapping[str, Any]) -> Sequence[str]:
    outcome = {HOLDS: f"**{HOLDS}**", REVERSED: f"**{REVERSED}**", UNCLEAR: "unclear"}
    paper = f"; paper: {finding['paper']}" if finding["paper"] else ""
    return [finding["text"], finding["ours"] + paper, outcome.get(finding["outcome"], NOT_RUN)]


def _take(result: Path) -> None:
    """Rounded, and with a line for each row."""
    content = json.loads(result.read_text("utf-8"), parse_float=lambda text: round(float(text), 5))

    def written(value: Any) -> str:
        if isinstance(value, list):
            return "[\n  " + ",\n  ".join(json.dumps(v, ensure_ascii=False) for v in value) + "]"
        return json.dumps(value, ensure_ascii=False)

    lines = ",\n ".join(f'"{key}": {written(value)}' for key, value in content.items())
    (RESULTS / f"{result.parent.name}.json").write_text("{" + lines + "}\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", type=Path)
    out = parser.parse_args().out
    for found in out.glob("*/result.json") if out else ():
        _take(found)
    PAGE.write_text(page(), "utf-8")
    SUMMARY.write_text(results_page(), "utf-8")
