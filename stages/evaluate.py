"""DVC stage: test and audit both models, and write the metrics, plots and report."""

import os

from jcnn import cluster, config, device, errors, files, layout
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.evaluation.evaluate import evaluate
from jcnn.evaluation.every_image import every_image
from jcnn.intake.external import open_external
from jcnn.models.classifier import Classifier
from jcnn.plan import Plan
from jcnn.report import decision, findings, page, plots
from jcnn.report.spreadsheet import write_csv
from jcnn.shortcuts.scan.findings import Scan


def main() -> None:
    device.keep_freed_memory()
    cluster.use(settings := config.load(layout.PARAMS))
    scan = Scan.load(layout.SCAN)
    evaluation = evaluate(
        settings,
        Plan.load(layout.PLAN),
        Dataset(layout.DATASET, layout.cache()),
        Evidence.load(layout.MASKS),
        guided=Classifier.load(layout.GUIDED),
        baseline=Classifier.load(layout.PLAIN),
        scan=scan,
        external=open_external(layout.EXTERNAL, layout.cache()),
    )
    images = every_image(evaluation)
    owner = ", experiment ".join(filter(None, [layout.home().name, os.getenv("DVC_EXP_NAME")]))
    warnings = files.read_json(layout.VALIDATION)["warnings"]
    summary = "\n".join([*findings.verdict(evaluation), " ".join(decision.next_steps(evaluation))])
    write_csv(images, layout.PREDICTIONS)
    files.write_json(layout.METRICS, evaluation.metrics())
    files.write_text(layout.REPORT, page.render(evaluation, images, warnings, scan, owner))
    files.write_text(layout.SUMMARY, summary + "\n")
    plots.write_dvc_plots(evaluation, layout.PLOTS)
    print(summary)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
