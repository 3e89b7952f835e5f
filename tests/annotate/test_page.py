"""The page in a real browser."""

from contextlib import contextmanager
from threading import Thread

from playwright.sync_api import expect
from werkzeug.serving import make_server

from tests.folders import agree_to_an_edge_pixel, block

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
def opened(studio, browser):
    server = make_server("127.0.0.1", 0, studio.start().app, threaded=True)
    Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    faults, home = [], f"http://127.0.0.1:{server.port}/"
    with browser.new_page(viewport={"width": 1280, "height": 720}) as tab:
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        tab.goto(home)
        tab.wait_for_selector("body[aria-busy=false] #viewport")
        yield Page(tab)
    server.shutdown()
    assert faults == []


def test_every_tool_draws_where_the_pointer_is(studio, browser):
    with opened(studio.train_on("cat/1.png", "dog/1.png", size=SIZE), browser) as page:
        page.press("x")
        page.drag((-2, -2), (40, 30))
        page.drag((10, 10), (20, 20), button="right")
        page.drag((50, 0), (100, 60))
        page.press("z", "y", "Control+z", "o")
        page.drag((60, 40), (80, 40), (80, 50), (60, 50))
        page.press("Enter")
        boxes = block(SIZE, 0, 0, 40, 30) & ~block(SIZE, 10, 10, 20, 20)
        assert (studio.saved("cat/1.png") == boxes | block(SIZE, 60, 40, 80, 50)).all()

        page.press("b", "+")
        page.drag((30, 30), (70, 30))
        page.press("e", "]")
        page.drag((50, 20), (50, 40))
        page.press("Enter")
        line = block(SIZE, 29, 29, 71, 31) & ~block(SIZE, 48, 0, 52, 60)
        assert agree_to_an_edge_pixel(studio.saved("dog/1.png"), line)
        expect(page.tab.locator("#ending")).to_contain_text("No image waits")


def test_the_keyboard_alone_draws_skips_goes_back_and_corrects(studio, browser):
    studio.train_on("cat/1.png", "dog/1.png", "ok/1.png", "ok/2.png", size=SIZE)
    with opened(studio, browser) as page:
        page.press("Enter")
        expect(page.tab.locator("#message")).to_contain_text("Nothing is marked")
        page.press("x")
        page.tab.keyboard.down("Space")
        page.press(*["ArrowRight"] * 5, *["ArrowDown"] * 3)
        page.tab.keyboard.up("Space")
        page.press("s")
        assert page.name == "dog/1.png"
        page.press("p", "Enter")  # What was drawn before the skip is still there.
        first = studio.saved("cat/1.png")
        assert agree_to_an_edge_pixel(first, block(SIZE, 50, 30, 60, 36))

        page.press("p", "b", "Shift+Space", "Enter")
        assert 0 < studio.saved("cat/1.png").sum() < first.sum()
        page.press("p", "c", "Enter")
        assert not list(studio.drawn.rglob("*.png"))

        page.press("/", "o", "k", "Enter", "n")
        expect(page.tab.locator("#classes")).to_contain_text("nothing to mark")
        assert studio.convert().no_evidence == ["ok"]


def test_odd_names_stay_text_and_a_failed_save_keeps_the_drawing(studio, browser):
    odd = '<b>猫/a "%20#?&<img src=x onerror=alert(1)>.png'
    with opened(studio.train_on(odd, "dog/1.png", size=SIZE), browser) as page:
        assert (page.name, page.tab.text_content("#label")) == (odd, "<b>猫")
        (blocker := studio.root / "data").write_text("a file where the folder should be")
        page.press("Space", "Enter")
        expect(page.tab.locator("#message")).to_contain_text("data/drawn")
        blocker.unlink()
        page.press("Enter")
        assert studio.saved(odd)[30, 50]
