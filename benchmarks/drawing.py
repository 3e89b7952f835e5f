"""The drawing page in a real browser, with a scripted user who knows the true masks.

    python -m benchmarks.drawing WORK waterbirds pets tiles brain [--train]

The user accepts a mask whose IoU is 0.75, and else clicks in the middle of the largest error, up to
four times. `--train` then trains on those masks, and scores the holdout as `benchmarks.shortcuts`
does, whose feature store in WORK it shares.
"""

import argparse
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy import ndimage

from benchmarks import cases, shortcuts

MASKS, GOOD, MOST_CLICKS = 10, 0.75, 4
PATIENCE = 120_000
SHOWN = """() => {
  const { width, height } = mask;
  const { data } = mask.getContext("2d").getImageData(0, 0, width, height);
  return data.filter((_, index) => index % 4 === 3).map((alpha) => alpha >> 7).join("");
}"""


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def click(tab, region, *, erases):
    """Click where a region is deepest, and return the seconds until the mask shows."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    y, x = np.add(np.unravel_index(depth.argmax(), depth.shape), 0.5)
    sheet = tab.locator("#sheet").bounding_box()
    scale = sheet["width"] / region.shape[1]
    with tab.expect_response("**/select", timeout=PATIENCE) as answer:
        tab.mouse.click(
            sheet["x"] + x * scale, sheet["y"] + y * scale, button="right" if erases else "left"
        )
    expect(tab.locator("#origin")).not_to_have_text("selecting…")
    return answer.value.request.timing["responseStart"] / 1000


def draw(tab, truth):
    """Make one mask, and return what it took."""

    def shown():
        return np.reshape(list(tab.evaluate(SHOWN)), truth.shape) == "1"

    expect(tab.locator("#origin")).not_to_contain_text("looking", timeout=PATIENCE)
    row, waits = {"proposal": iou(mask := shown(), truth)}, []
    while iou(mask, truth) < GOOD and len(waits) < MOST_CLICKS:
        missed, spilled = truth & ~mask if waits else truth, mask & ~truth
        erases = bool(waits) and spilled.sum() > missed.sum()
        waits.append(click(tab, spilled if erases else missed, erases=erases))
        row.setdefault("one click", iou(mask := shown(), truth))
    tab.click("[data-command=accept]")
    return row | {
        "accepted": iou(mask, truth),
        "actions": len(waits) + 1,
        "click s": min(waits, default=None),
    }


def session(project, truths, pause):
    command = ["jcnn", "annotate", "--no-browser"]
    with (
        subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(re.search(r"http://\S+", server.stdout.readline())[0])
        rows = []
        while len(rows) < MASKS:
            tab.wait_for_selector("body[aria-busy=false] #viewport", timeout=PATIENCE)
            if not (path := truths / f"{Path(tab.text_content('#name')).stem}.png").exists():
                tab.keyboard.press("s")
                continue
            time.sleep(pause)
            rows.append(draw(tab, np.array(Image.open(path)) > 0))
        tab.wait_for_selector("body[aria-busy=false]")
        advice = tab.text_content("#advice")
        server.terminate()
        server.communicate()
    return pd.DataFrame(rows), advice


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--pause", type=float, default=0, help="seconds to look at each image")
    parser.add_argument("--train", action="store_true")
    options = parser.parse_args()
    for case in options.cases:
        data, project = (options.work / f"{case}-drawn" / name for name in ("data", "project"))
        shutil.rmtree(data.parent, ignore_errors=True)
        cases.public.make(case, data, 10**6, 0)
        subprocess.run(["jcnn", "init", project, f"--images={data / 'images'}"], check=True)
        shortcuts.share_features(project, options.work)
        table, advice = session(project, data / "masks", options.pause)
        print(
            case, f"{table['actions'].sum()} actions", advice, table.describe().round(2), sep="\n"
        )
        if options.train:
            print(shortcuts.measure(data, project, [], audit=False))


if __name__ == "__main__":
    main()
