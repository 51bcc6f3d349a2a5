"""Opens pages in the system's Chromium. Playwright drives it, and downloads no browser of its own."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.files import program


@contextmanager
def chromium():
    executable = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser


@contextmanager
def opened(browser, path, width=1440, height=900, **options):
    """Fails at the end if the page logged anything, threw, or asked for any resource but itself."""
    faults, address = [], path.resolve().as_uri()
    with browser.new_context(viewport={"width": width, "height": height}, offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: faults.append(f"error: {error.stack}"))
        page.on("request", lambda request: request.url == address or faults.append(f"request: {request.url}"))
        page.goto(address)
        settle(page)
        assert not faults
        yield page
        settle(page)
    assert not faults


def settle(page):
    """Views draw in the frame after a change, and what they measured in that one in the next."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
