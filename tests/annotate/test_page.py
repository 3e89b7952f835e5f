"""The page's tools and keys."""

import pytest
from playwright.sync_api import expect

from tests.annotate.pages import SIZE, opened
from tests.folders import agree_to_an_edge_pixel, block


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
        expect(page.tab.locator("#none")).to_be_visible()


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

        page.tab.on("dialog", lambda dialog: dialog.accept())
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


def test_a_circle_is_filled_and_an_outline_can_be_clicked(studio, browser):
    with opened(studio.train_on("cat/1.png", "dog/1.png", size=SIZE), browser) as page:
        page.drag((20, 10), (60, 10), (60, 50), (20, 50), (20, 11))
        page.press("Enter", "o")
        assert studio.saved("cat/1.png")[12:48, 22:58].all()
        for corner in [(10, 10), (50, 10), (50, 40), (10, 40)]:
            page.drag(corner)
        page.press("Enter")  # It closes the outline, which is then seen before it is saved.
        assert not (studio.drawn / "dog").exists()
        page.press("Enter")
        assert (studio.saved("dog/1.png") == block(SIZE, 10, 10, 50, 40)).all()


def test_fingers_and_the_middle_button_zoom_and_pan_and_paint_nothing(studio, browser):
    with opened(
        studio.train_on("cat/1.png", "dog/1.png", size=SIZE), browser, has_touch=True
    ) as page:
        tab, touch = page.tab, page.tab.context.new_cdp_session(page.tab)
        sheet, first = tab.locator("#sheet"), tab.locator("#sheet").bounding_box()
        tab.click("[data-command=zoomIn]")
        zoomed = sheet.bounding_box()
        middles = [box["x"] + box["width"] / 2 for box in (first, zoomed)]
        assert abs(middles[0] - middles[1]) < 10 < zoomed["width"] - first["width"]
        page.drag((50, 30), (60, 30), button="middle")
        assert sheet.bounding_box()["x"] > zoomed["x"] + 50
        for kind, spread in (("touchStart", 40), ("touchMove", 80), ("touchEnd", 0)):
            points = [{"x": 600 + side * spread, "y": 400, "id": side + 1} for side in (-1, 1)]
            touch.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points * bool(spread)}
            )
        assert sheet.bounding_box()["width"] > 1.5 * zoomed["width"]
        expect(tab.locator("[data-command=undo]")).to_be_disabled()


@pytest.mark.parametrize("width", [390, 768, 1024])
def test_a_long_class_is_readable_in_a_narrow_window(studio, browser, width):
    long = "invasive ductal carcinoma with medullary features grade three"
    with opened(studio.train_on(f"{long}/1.png", "z/1.png"), browser, width=width) as page:
        label = page.tab.locator("#label").bounding_box()
        assert page.tab.text_content("#label") == long
        assert 0 <= label["x"] < label["x"] + label["width"] <= width
        assert page.tab.evaluate("document.documentElement.scrollWidth") == width
        assert page.tab.locator("#sheet").bounding_box()["width"] > 300


def test_search_opens_the_named_image_or_says_why_not(studio, browser):
    studio.train_on("cat/1.png", "cat/11.png", "cat/oval.png", "dog/21.png", "dog/3.png", size=SIZE)
    with opened(studio, browser) as page:
        find = page.tab.locator("#find")
        find.fill("1.png")
        page.press("Enter")
        assert page.name == "cat/1.png"
        page.press("Space", "Enter")
        assert (find.input_value(), page.tab.locator("#viewport").is_visible()) == ("", True)
        before = page.name
        find.fill("val.png")
        page.press("Enter")
        expect(page.tab.locator("#reasons")).to_contain_text("val.png is in the val split")
        find.fill("")
        assert page.name == before
