"""Doing and seeing things in a page."""

import base64
import io

import numpy as np
from PIL import Image


def look(locator):
    return np.array(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def orange(pixels):
    return np.count_nonzero(pixels[..., 0] - pixels[..., 2] > 100)


def blue(pixels):
    return orange(pixels[..., ::-1])


def drag(page, locator):
    locator.hover()
    page.mouse.down()
    page.mouse.move(locator.bounding_box()["x"] + 20, 300, steps=2)
    page.mouse.up()


def drop(page, name, data):
    page.evaluate(
        """([name, data]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [name, base64.b64encode(data).decode()],
    )


def drop_from_disk(page, *paths):
    """Drags real files and folders, which a script within the page cannot make."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data})


def download(page, selector):
    with page.expect_download() as started:
        page.click(selector)
    return started.value.path()


def fits_across(page):
    """Whether nothing on the page needs scrolling sideways, but for the lists that are meant to."""
    return page.evaluate(
        """() => [document.documentElement, ...document.querySelectorAll("main section, .scrolling, #panel")]
            .every((node) => node.scrollWidth <= node.clientWidth + 1)"""
    )
