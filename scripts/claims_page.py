"""Write docs/claims.md, and the first table of docs/results.md, from the results in docs/claims/.

Given the --out of `shiftproof reproduce`, it first takes the results that lie there.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shiftproof.api.reproduce import CLAIMS, markdown_table
from shiftproof.claims.claim import Claim
from shiftproof.claims.findings import HOLDS, NOT_RUN, REVERSED, UNCLEAR, UNDERTRAINED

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
it. From scratch means CIFAR-10: corrupted for anchoring and FoRDE, and clean for SAM and USEFUL.
FoRDE is held against a plain ensemble, and joined backbones against the best one alone. The
papers' figures are at their own scale, which is far larger, and we read those with "≈" from a plot.
"""

CLAIMS_OPENING = """\
<!-- Written by scripts/claims_page.py. Edit that, not this. -->

# The papers' claims

Each claim is split into parts that one difference can decide. A part **holds** or is **reversed**
only if its whole 95% interval says so. Otherwise it is **too small to tell**. A part that rests on
very short runs from scratch is **undertrained**, and gets no verdict.

Rates are in percent, with the standard deviation over the seeds. NLL and ECE are measured before
any temperature, as in the papers. A method's own `epochs` replaces its study's.
[The results](results.md) open with a summary, and [Reproducing](reproduce.md) has
the commands and the method.
"""


class Line(NamedTuple):
    """`on_shifts` begins a finding of `real-shifts`. `from_scratch` is a claim and its finding."""

    method: str
    on_shifts: str
    from_scratch: tuple[str, str] | None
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
        None,
        "≈ +8.3 on ImageNet's shifts",
        "When the network does as well in the field before fine-tuning as after.",
    ),
    Line(
        "[BANG](methods/merging.md)",
        "BANG beats fine-tuning",
        None,
        "Above WiSE-FT",
        "Only if `compare` shows a gain. We found none.",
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
        ("useful-accuracy", "It beats SGD at equal steps"),
        "Mostly under +1",
        "To find wrong labels. Expect no gain in a small run.",
    ),
)


def page() -> str:
    summary = [
        [f"[`{name}`](#{name})", *(_tally(claim, scale) for scale in ("small", "paper"))]
        for name, claim in CLAIMS.items()
    ]
    sections = (part for claim in CLAIMS.values() for part in _section(claim))
    table = markdown_table([["Claim", "Its parts, at small scale", "At paper scale"], *summary])
    return "\n".join([CLAIMS_OPENING, table, *sections])


def results_page() -> str:
    before, rest = SUMMARY.read_text("utf-8").split(BEGIN)
    after = rest[rest.index(END) :]
    return before + "\n".join([BEGIN, "", OPENING, _overview(), LEGEND, after])


def _overview() -> str:
    header = [
        "Method",
        "[Real shifts](claims.md#real-shifts), no labels",
        "With 20 labels",
        "From scratch",
    ]
    rows = [
        [
            line.method,
            *(_gain("real-shifts", f"{line.on_shifts}, with {x} labels") for x in ("no", "20")),
            _gain(*line.from_scratch) if line.from_scratch else "–",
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


def _tally(claim: Claim, scale: str) -> str:
    if getattr(claim, scale) is None:
        return "–"
    if not (result := _result(claim, scale)):
        return NOT_RUN
    counts = Counter(finding["outcome"] for finding in result["findings"])
    kinds = (HOLDS, REVERSED, UNCLEAR, UNDERTRAINED, NOT_RUN)
    return "; ".join(f"{kind}: {counts[kind]}" for kind in kinds if counts[kind])


def _section(claim: Claim) -> Iterator[str]:
    yield f"## `{claim.name}`\n\n{claim.statement}\n"
    results = [found for scale in ("small", "paper") if (found := _result(claim, scale))]
    if not results:
        yield f"*{NOT_RUN.capitalize()}.*\n"
    for result in results:
        if len(results) > 1:
            yield f"### At {result['scale']} scale\n"
        rows = [_finding(finding) for finding in result["findings"]]
        yield markdown_table([["Part", "Paper", "Ours (95% interval)", "Finding"], *rows])
        yield f"{result['setting']} [The figures](claims/{claim.name}-{result['scale']}.json).\n"
        yield markdown_table(result["table"])


def _finding(finding: Mapping[str, Any]) -> Sequence[str]:
    outcome = finding["outcome"]
    shown = f"**{outcome}**" if outcome in (HOLDS, REVERSED) else outcome
    return [finding["text"], finding["paper"] or "–", finding["ours"], shown]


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
