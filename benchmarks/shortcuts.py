"""Run biased cases through `jcnn init`, `dvc repro` and `jcnn predict`, and score their holdouts.

    python -m benchmarks.shortcuts WORK                      # every case, three seeds
    python -m benchmarks.shortcuts WORK pets-scene --ablate  # what each part adds

Finished runs are kept in WORK/results.jsonl and are not run again.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import pandas as pd

from benchmarks import cases

ABLATIONS = {
    "paper's loss alone": ["guidance.propagate=false", "guidance.swap=false"],
    "loss, estimated masks": ["guidance.swap=false"],
    "swap alone": ["alpha=0"],
    "jcnn-f": ["method=jcnn-f"],
    "gain alone": ["method=gain", "guidance.propagate=false", "guidance.swap=false"],
}


def call(folder, *command):
    subprocess.run([str(word) for word in command], cwd=folder, check=True)


def measure(data, project, changes):
    """Run the pipeline with these settings, and return its figures."""
    started = time.monotonic()
    call(project, "git", "checkout", "params.yaml")
    call(project, "dvc", *(["exp", "run", *(f"-S{c}" for c in changes)] if changes else ["repro"]))
    figures = {"minutes": round((time.monotonic() - started) / 60, 1)}
    metrics = json.loads((project / "metrics.json").read_text())
    for role, section in (("guided", "guided"), ("plain", "baseline")):
        answers = project / f"{role}.csv"
        call(
            project, "jcnn", "predict", data / "holdout", "--csv", answers, f"--model=build/{role}"
        )
        scores = cases.score(data, answers)
        worst = scores.pop("worst_group")
        figures[f"{role} accuracy"] = sum(scores.values()) / len(scores)
        figures[f"{role} worst"] = worst
        figures[f"{role} flagged"] = json.dumps(metrics[section]["uses_shortcut"])
    return figures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="*", default=list(cases.MASKS), help=", ".join(cases.MASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--ablate", nargs="*", choices=ABLATIONS, help="all, if none is named")
    options = parser.parse_args()
    chosen = [] if options.ablate is None else options.ablate or ABLATIONS
    variants = {"default": []} | {name: ABLATIONS[name] for name in chosen}

    options.work.mkdir(parents=True, exist_ok=True)
    record = options.work / "results.jsonl"
    record.touch()
    done = [json.loads(line) for line in record.read_text().splitlines()]
    for case, seed in ((case, seed) for seed in options.seeds for case in options.cases):
        data, project = (options.work / f"{case}-{seed}" / name for name in ("data", "project"))
        if not project.exists():
            cases.make(case, data, seed)
            sources = f"--images={data / 'images'}", f"--annotations={data / 'masks'}"
            call(options.work, "jcnn", "init", project, *sources, f"--set=seed={seed}")
        for variant, changes in variants.items():
            run = {"case": case, "variant": variant, "seed": seed}
            if not any(run.items() <= row.items() for row in done):
                done.append(run | measure(data, project, changes))
                with record.open("a") as file:
                    print(json.dumps(done[-1]), file=file)

    runs = pd.DataFrame(done).groupby(["case", "variant"])
    table = runs.mean(numeric_only=True).assign(seed=runs.size()).rename(columns={"seed": "seeds"})
    table["guided worst, lowest"] = runs["guided worst"].min()
    print(table.round(3).join(runs[["guided flagged", "plain flagged"]].agg(" ".join)).to_string())


if __name__ == "__main__":
    main()
