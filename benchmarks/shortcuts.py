"""Run cases through `jcnn init` and `dvc repro`, and score both models on their holdouts.

    python -m benchmarks.shortcuts WORK                      # every case, three seeds
    python -m benchmarks.shortcuts WORK pets-scene --ablate  # what each part adds

The projects share one feature store, so a backbone sees an image once. Finished runs are kept in
WORK/results.jsonl and are not run again. `benchmarks.retraining` measures time.
"""

import argparse
import json
import subprocess
from pathlib import Path

import pandas as pd

import jcnn
from benchmarks import cases
from jcnn.data.features import use_store
from jcnn.device import choose_device, keep_freed_memory

ABLATIONS = {
    "paper's loss alone": ["guidance.propagate=false", "guidance.swap=false"],
    "loss, estimated masks": ["guidance.swap=false"],
    "without the loss": ["alpha=0"],
    "jcnn-f": ["method=jcnn-f"],
    "gain alone": ["method=gain", "guidance.propagate=false", "guidance.swap=false"],
}


def call(folder, *command):
    subprocess.run([str(word) for word in command], cwd=folder, check=True)


def share_features(project, work):
    for folder in (features := work / "cache/features", project / ".jcnn/cache"):
        folder.mkdir(parents=True, exist_ok=True)
    (project / ".jcnn/cache/features").symlink_to(features)


def holdout_gap(data, answers):
    """Return accuracy where the shortcut agrees less that where it misleads, balanced by class."""
    truth = pd.read_csv(data / "truth.csv").set_index("image")
    said = answers.set_index(answers["image"].map(lambda path: Path(path).name))["label"]
    truth["right"] = said[truth.index] == truth["label"]
    means = truth.groupby(["shortcut", "label"])["right"].mean().groupby("shortcut").mean()
    return round(means["agrees"] - means["misleads"], 3) if "misleads" in means else None


def measure(data, project, changes, *, audit):
    """Run the pipeline with these settings, and return its figures."""
    call(project, "git", "checkout", "params.yaml")
    run = ["exp", "run", *(f"-S{change}" for change in changes)] if changes else ["repro"]
    call(project, "dvc", *run, "evaluate" if audit else "calibrate")
    figures = {}
    for role, section in (("guided", "guided"), ("plain", "baseline")):
        model = jcnn.load_model(project / "build" / role)
        use_store(model, project / ".jcnn/cache", choose_device())
        answers = jcnn.predict(model, [data / "holdout"])
        answers.to_csv(project / f"{role}.csv", index=False)
        found = cases.score(data, project / f"{role}.csv") | {"gap": holdout_gap(data, answers)}
        if audit:
            metrics = json.loads((project / "metrics.json").read_text())[section]
            found["audit's gap"] = metrics["background_gap"]
            found["flagged"] = json.dumps(metrics["uses_shortcut"])
        figures |= {f"{section} {name}": value for name, value in found.items()}
    return figures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="*", default=list(cases.MASKS), help=", ".join(cases.MASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--ablate", nargs="*", choices=ABLATIONS, help="all, if none is named")
    parser.add_argument("--no-audit", action="store_true", help="stop before `evaluate`")
    options = parser.parse_args()
    chosen = [] if options.ablate is None else options.ablate or ABLATIONS
    variants = {"default": []} | {name: ABLATIONS[name] for name in chosen}

    keep_freed_memory()
    options.work.mkdir(parents=True, exist_ok=True)
    record = options.work / "results.jsonl"
    record.touch()
    done = [json.loads(line) for line in record.read_text().splitlines()]
    for case, seed in ((case, seed) for seed in options.seeds for case in options.cases):
        data, project = (options.work / f"{case}-{seed}" / name for name in ("data", "project"))
        if not project.exists():
            cases.make(case, data, seed)
            cases.create_project(data, seed)
            share_features(project, options.work)
        for variant, changes in variants.items():
            run = {"case": case, "variant": variant, "seed": seed}
            if not any(run.items() <= row.items() for row in done):
                done.append(run | measure(data, project, changes, audit=not options.no_audit))
                with record.open("a") as file:
                    print(json.dumps(done[-1]), file=file)

    for name, runs in pd.DataFrame(done).groupby(["case", "variant"]):
        table = runs.drop(columns=["case", "variant"]).set_index("seed").dropna(axis=1, how="all")
        table.loc["mean"] = table.mean(numeric_only=True).round(3)
        print(*name, "\n", table.T.to_string(), "\n")


if __name__ == "__main__":
    main()
