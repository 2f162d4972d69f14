"""The code in the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def snippets(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_snippets(page, **names):
    for code in snippets(page):
        exec(code, names)
    return names
