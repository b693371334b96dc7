"""Debian's Chromium, and the processes whose pages it shows."""

import io
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

PATIENCE = 240
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


@contextmanager
def started(*arguments):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def line_with(text, process):
    lines = []
    while text not in (line := process.stdout.readline()):
        assert line, "".join(lines)
        lines.append(line)
    return line


@contextmanager
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def page_in(browser, url, size=DESKTOP):
    """An error in its scripts fails the test."""
    page, errors = browser.new_page(viewport=size, is_mobile=size == PHONE), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)
    yield page
    page.close()
    assert not errors


def reads(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def pixels(png):
    return np.array(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def share_of(image, colour, tolerance=1):
    """Of the pixels that are not white."""
    return (np.abs(image - colour).max(axis=2) <= tolerance).sum() / (image.min(axis=2) < 245).sum()
