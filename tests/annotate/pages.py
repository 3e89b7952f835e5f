"""Drive the drawing page in a real browser."""

from contextlib import contextmanager
from threading import Thread

from playwright.sync_api import expect
from werkzeug.serving import make_server

SIZE = (60, 100)


class Page:
    def __init__(self, tab):
        self.tab = tab

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
            self.tab.wait_for_selector("body[aria-busy=false]")

    def drag(self, *points, button="left"):
        """Move the mouse through these pixels of the image."""
        sheet = self.tab.locator("#sheet").bounding_box()
        scale = sheet["width"] / SIZE[1]
        for number, (x, y) in enumerate(points):
            self.tab.mouse.move(sheet["x"] + x * scale, sheet["y"] + y * scale)
            if number == 0:
                self.tab.mouse.down(button=button)
        self.tab.mouse.up(button=button)

    @property
    def name(self):
        return self.tab.text_content("#name")


@contextmanager
def served(studio, **options):
    server = make_server("127.0.0.1", 0, studio.start(**options).app, threaded=True)
    Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield f"http://127.0.0.1:{server.port}/"
    server.shutdown()


@contextmanager
def visiting(home, browser, width=1280, **options):
    faults = []
    with browser.new_page(viewport={"width": width, "height": 720}, **options) as tab:
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: sent.url.startswith(home[:-1]) or faults.append(sent.url))
        tab.goto(home)
        tab.wait_for_selector("body[aria-busy=false] #viewport")
        yield Page(tab)
    assert faults == []


@contextmanager
def opened(studio, browser, model=None, **options):
    """Open the page where clicks cannot select, once it has said so and taken the brush."""
    with served(studio, model=model) as home, visiting(home, browser, **options) as page:
        expect(page.tab.locator("#missing")).to_contain_text("other tools work", timeout=30_000)
        yield page
