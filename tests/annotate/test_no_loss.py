"""No work on the page is lost, or saved unseen."""

import numpy as np
from playwright.sync_api import expect

from tests import toy
from tests.annotate.pages import SIZE, opened, served, visiting
from tests.folders import block

LEFT, RIGHT = block(SIZE, 0, 0, 20, 60), block(SIZE, 80, 0, 100, 60)
IMAGES = "cat/1.png", "dog/1.png", "fox/1.png"


def test_a_second_tab_is_told_and_keeps_both_masks(studio, browser):
    with (
        served(studio.train_on(*IMAGES, size=SIZE)) as home,
        visiting(home, browser) as first,
        visiting(home, browser) as second,
    ):
        for page, corners in ((first, [(0, 0), (20, 60)]), (second, [(80, 0), (100, 60)])):
            page.press("x")
            page.drag(*corners)
            page.press("Enter")
        expect(second.tab.locator("#message")).to_contain_text("another tab")
        assert (studio.saved("cat/1.png") == LEFT).all()
        second.press("z")
        second.drag((80, 0), (100, 60))
        first.drag((0, 0), (20, 60))
        first.press("Enter")  # The second tab has loaded this image ahead.
        second.press("Enter")
        assert (studio.saved("cat/1.png") == LEFT | RIGHT).all()
        second.tab.click("#saved [title^=dog]")
        expect(second.tab.locator("#origin")).to_have_text("saved")
        second.drag((80, 0), (100, 60))
        second.press("Enter")
        assert (studio.saved("dog/1.png") == LEFT | RIGHT).all()


def test_a_double_click_or_press_accepts_one_proposal(studio, browser):
    model = {"backbone": toy.transformer_folder(studio.root / "vit")}
    with opened(studio.train_on(*IMAGES, size=SIZE), browser, model) as page:
        accept = page.tab.locator("[data-command=accept]")
        expect(page.tab.locator("#origin")).to_contain_text("proposed", timeout=30_000)
        accept.dblclick(delay=120)
        expect(page.tab.locator("#name")).to_have_text("dog/1.png")
        assert len(studio.session.saved) == 1
        expect(page.tab.locator("#origin")).to_contain_text("proposed")
        expect(accept).to_be_enabled()
        page.press("Enter", "Enter")
        assert len(studio.session.saved) == 2


def test_nothing_to_mark_asks_keeps_the_drawing_and_can_be_undone(studio, browser):
    with opened(studio.train_on(*IMAGES, size=SIZE), browser) as page:
        page.press("x")
        page.drag((0, 0), (20, 60))
        page.press("n")  # The question is dismissed.
        assert not studio.session.saved
        page.tab.on("dialog", lambda dialog: dialog.accept())
        page.press("n")
        assert studio.session.classes_without_evidence() == {"cat"}
        page.press("n", "Enter")
        assert studio.session.classes_without_evidence() == set()
        assert (studio.saved("cat/1.png") == LEFT).all()


def test_unaccepted_edits_are_marked_and_named_and_a_deletion_can_be_undone(studio, browser):
    with opened(studio.train_on(*IMAGES, size=SIZE), browser) as page:
        page.tab.click("[data-command=finish]")
        expect(page.tab.locator("#summary")).to_have_text("No mask is saved.")
        page.press("Escape", "x", "m")
        page.drag((0, 0), (20, 60))
        expect(page.tab.locator("#mask")).to_be_visible()
        page.press("Enter", "p", "d")
        assert not studio.session.saved
        page.press("s", "p", "z", "Enter", "p")
        assert (studio.saved("cat/1.png") == LEFT).all()

        page.drag((80, 0), (100, 60))
        page.press("s")
        expect(page.tab.locator("#drafts button")).to_have_attribute("title", "cat/1.png (cat)")
        page.tab.click("[data-command=finish]")
        expect(page.tab.locator("#lost")).to_contain_text("cat/1.png")
        page.press("Escape", "p")
        expect(page.tab.locator("#origin")).to_have_text("changed, and not accepted yet")


def test_an_image_that_is_gone_is_named_and_can_be_skipped(studio, browser):
    with opened(studio.train_on(*IMAGES, "owl/1.png", size=SIZE), browser) as page:
        (studio.images / "owl/1.png").unlink()
        page.press("s", "s", "s")
        expect(page.tab.locator("#message")).to_contain_text("owl/1.png")
        page.press("s")
        assert page.name == "cat/1.png"


def test_drawing_is_visibly_blocked_during_a_slow_save(studio, browser):
    with opened(studio.train_on(*IMAGES, size=SIZE), browser) as page:
        held = []
        page.tab.route("**/mask", lambda route: held.append(route), times=1)
        page.press("x")
        page.drag((0, 0), (20, 60))
        page.tab.keyboard.press("Enter")
        expect(page.tab.locator("#table")).to_have_css("cursor", "wait")
        page.drag((80, 0), (100, 60))
        held[0].continue_()
        expect(page.tab.locator("#name")).to_have_text("dog/1.png")
        assert np.array_equal(studio.saved("cat/1.png"), LEFT)
        expect(page.tab.locator("#unsaved")).to_be_hidden()
