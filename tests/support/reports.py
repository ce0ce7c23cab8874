"""Opening a report in the browser."""

import os


def show(page, folder):
    """Open a report, and check that it stands alone, fits the window and shows all of its pictures."""
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((folder / "report.html").as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if shots := os.environ.get("DTDASK_SCREENSHOTS"):
        page.screenshot(
            path=f"{shots}/{folder.parent.name}-{folder.name}-{page.viewport_size['width']}.png", full_page=True
        )
    return page.inner_text("body")
