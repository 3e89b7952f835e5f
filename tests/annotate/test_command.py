"""From `jcnn init` without annotations to masks in a second clone, with real DVC."""

import re
import subprocess
from contextlib import contextmanager

import pandas as pd
import yaml
from playwright.sync_api import expect

from jcnn import files
from tests import folders, toy
from tests.projects import Project


def converted(lock):
    return yaml.safe_load(lock)["stages"]["convert"]["outs"]


@contextmanager
def annotating(folder, environment, browser):
    """Run the command, and save one dab of the brush."""
    command = ["jcnn", "annotate", "--no-browser"]
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options, text=True) as server, browser.new_page() as tab:
        try:
            tab.goto(re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0])
            tab.wait_for_selector("body[aria-busy=false] #viewport")
            for key in "b]]]]]]":
                tab.keyboard.press(key)
            tab.click("#sheet")
            tab.keyboard.press("Enter")
            tab.wait_for_selector("#saved img")
            yield tab, server
        finally:
            server.terminate()
            server.communicate()


def test_finish_trains_and_ends_at_the_report(tmp_path, bare, browser):
    toy.write(tmp_path, count=12)
    changes = "--set=model.pretrained=false", "--set=train.steps=6"
    Project(tmp_path, bare).run("jcnn", "init", "project", "--images=images", *changes)
    with annotating(tmp_path / "project", bare, browser) as (tab, _):
        tab.click("[data-command=finish]")
        tab.click("#train")
        expect(tab.locator("#outcome")).to_contain_text("Training: ")
        expect(tab.locator("#card")).to_contain_text("From 1 drawn masks", timeout=300_000)


def test_drawn_masks_reach_the_pipeline_an_experiment_and_a_second_clone(tmp_path, bare, browser):
    images = folders.Project(tmp_path).add_classes(cat=6, dog=6).images
    project, before = Project(tmp_path, bare), files.hash_folder(images)
    assert "`jcnn annotate`" in project.run("jcnn", "init", "project", "--images", images)
    project.folder = tmp_path / "project"

    with annotating(project.folder / "stages", bare, browser) as (tab, server):
        name = tab.get_attribute("#saved img", "alt")
        server.terminate()
        assert "DVC has versioned" in server.stdout.read()
    assert server.returncode == 0
    assert files.hash_folder(images) == before

    project.run("dvc", "exp", "run", "--temp", "convert")
    experiment = project.run("dvc", "exp", "list", "--sha-only").split()[-1]
    lock = project.run("git", "show", f"{experiment}:dvc.lock")

    project.run("dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    project.run("dvc", "push", "data/drawn")
    project.run("git", "add", "data", "splits.csv", ".dvc/config")
    project.run("git", "commit", "--message", "Share the masks")
    project.run("git", "clone", ".", tmp_path / "second")
    second = Project(tmp_path / "second", bare)
    assert "dvc pull" in second.run("jcnn", "annotate", "--csv=order.csv", fails=True)
    second.run("dvc", "pull", "data/drawn.dvc")
    second.run("jcnn", "annotate", "--csv=order.csv")
    second.run("dvc", "repro", "convert")
    manifest = pd.read_parquet(second.folder / "build/dataset/manifest.parquet")
    assert manifest.query("annotation == 'pixels' and split == 'train'")["image"].tolist() == [name]
    assert converted((second.folder / "dvc.lock").read_text()) == converted(lock)
