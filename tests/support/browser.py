"""Opens pages in the system's Chromium. Playwright drives it, and downloads no browser of its own."""

from contextlib import ExitStack, contextmanager

from playwright.sync_api import sync_playwright

from support.files import program


@contextmanager
def chromium():
    """One tab, for many pages: a new tab costs a new process."""
    executable = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser.new_page(offline=True)


@contextmanager
def opened(tab, path, width=1440, color_scheme="light"):
    """Fails at the end if the page logged anything, threw, or asked for any resource but itself."""
    faults, address = [], path.resolve().as_uri()
    listeners = {
        "console": lambda message: faults.append(f"console: {message.text}"),
        "pageerror": lambda error: faults.append(f"error: {error.stack}"),
        "request": lambda request: request.url == address or faults.append(f"request: {request.url}"),
    }
    tab.mouse.move(0, 0)
    tab.set_viewport_size({"width": width, "height": 900})
    tab.emulate_media(color_scheme=color_scheme)
    with ExitStack() as listening:
        for event, listener in listeners.items():
            tab.on(event, listener)
            listening.callback(tab.remove_listener, event, listener)
        tab.goto(address)
        settle(tab)
        assert not faults
        yield tab
        settle(tab)
    assert not faults


def settle(page):
    """Views draw in the frame after a change, and what they measured in that one in the next."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
