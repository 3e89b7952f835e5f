"""Clicks, proposals, advice and artefacts."""

import numpy as np
import pytest
from playwright.sync_api import expect

from jcnn import config, layout
from jcnn.annotate.enough import advise
from jcnn.cli.annotate import SAM
from jcnn.planning.make import make_plan
from tests import toy
from tests.annotate.pages import SIZE, opened, served, visiting
from tests.folders import block, save


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_clicks_select_objects_and_take_one_away(studio, browser, shared):
    red, blue = block(SIZE, 10, 10, 35, 45), block(SIZE, 70, 20, 92, 50)
    pixels = np.full((*SIZE, 3), 200, np.uint8)
    pixels[red], pixels[blue] = (200, 20, 20), (20, 20, 200)
    save(studio.train_on("cat/1.png", size=SIZE).images / "cat/1.png", pixels)
    with served(studio, sam=SAM) as home, visiting(home, browser) as page:
        page.drag((20, 30))
        page.drag((80, 35))
        expect(page.tab.locator("#origin")).to_have_text("not accepted yet", timeout=120_000)
        page.press("Enter", "p")
        assert iou(studio.saved("cat/1.png"), red | blue) > 0.9
        page.drag((20, 30), button="right")
        expect(page.tab.locator("#origin")).to_contain_text("changed")
        page.press("Enter")
        assert iou(studio.saved("cat/1.png"), blue) > 0.8


def test_proposals_learn_from_the_accepted_masks(studio):
    rng, truths = np.random.default_rng(0), {}
    studio.train_on(*(names := [f"{kind}/{n}.png" for kind in ("cross", "disc") for n in range(4)]))
    for name in names:
        image, mask = toy.picture("disc", "cross", rng)
        image.save(studio.images / name)
        truths[name] = np.array(mask) > 0
    studio.start({"backbone": toy.transformer_folder(studio.root / "vit")})
    assert studio.get("disc/3", "mask") is not None
    for inverted in (False, True):
        for name in names[:3]:
            studio.put(name, truths[name] ^ inverted)
        assert iou(studio.get("disc/3", "mask"), truths["disc/3.png"] ^ inverted) > 0.6
    assert len(studio.client.get("/unsure").json) == 5


@pytest.mark.parametrize(
    ("counts", "matches", "goal", "words"),
    [
        ((2, 2), [0.9] * 4, 10, "About ten"),
        ((5, 5), [0.2] * 5 + [0.7] * 5, 10, "unlikely to help"),
        ((10, 0), [0.7] * 10, 11, "b has no mask"),
        ((5, 5), [0.45] * 10, 20, "should help"),
        ((10, 10), [0.45] * 20, 20, "no longer improve"),
        ((5, 5), [0.2] * 10, 100, "needs many"),
    ],
)
def test_the_advice_follows_how_well_proposals_matched(counts, matches, goal, words):
    advice = advise(dict(zip("ab", counts, strict=True)), matches)
    assert (advice.goal, words in advice.text) == (goal, True)


def test_a_marked_artefact_reaches_the_plan_and_is_no_evidence(studio, browser):
    with opened(studio.train_on("cat/1.png", "dog/1.png", size=SIZE), browser) as page:
        page.press("t", "x")
        expect(page.tab.locator("header h1")).to_have_text("Mark the shortcut in cat")
        page.drag((0, 0), (10, 10))
        page.press("Enter", "t")
        assert page.name == "cat/1.png"
    dataset = studio.convert(size=SIZE)
    assert (dataset.of_artefacts().masks([0])[0, 0] == block(SIZE, 0, 0, 10, 10)).all()
    assert not dataset.masks([0]).any()
    assert make_plan(config.load(layout.PARAMS), dataset).masks.artefacts.teachers == [0]
    assert len(studio.start().client.get("/queue?artefacts=true").json["saved"]) == 1


def test_every_saved_thumbnail_is_listed_and_shows_its_mask(studio):
    studio.train_on(*(f"cat/{number}.png" for number in range(33))).start()
    bare = studio.get("cat/0.png", "preview")
    for task in studio.session.waiting():
        studio.session.save(task, block((32, 32), 8, 8, 24, 24))
    assert len(studio.listed("saved")) == 33
    outline = np.abs(studio.get("cat/0.png", "preview") - bare.astype(int)).mean(2) > 30
    assert outline[64, 64:192].mean() > 0.8 > 10 * outline[:48].mean()
