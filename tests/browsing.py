"""Chromium, for the tests of pages that people work in."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright
from report.test_report_in_browser import QUIET

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
GLANCE = 320  # Milliseconds, after which the page takes the next tap.


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if "CI" in os.environ else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def wholly_visible(page, selector):
    """The texts of those elements whose top and bottom can be touched."""
    return page.eval_on_selector_all(
        selector,
        """all => all.filter(each => {
            const box = each.getBoundingClientRect(), x = box.x + box.width / 2;
            const isHit = y => each.contains(document.elementFromPoint(x, y));
            return isHit(box.top + 3) && isHit(box.bottom - 3);
        }).map(each => each.textContent)""",
    )
