"""DVC stage: test and audit both models, and write the metrics, plots and report."""

from jcnn import config, device, errors, files, layout
from jcnn.data.dataset import Dataset
from jcnn.data.evidence import Evidence
from jcnn.evaluation.evaluate import evaluate
from jcnn.models.classifier import load_model
from jcnn.plan import Plan
from jcnn.report import findings, page, plots
from jcnn.shortcuts.scan.findings import Scan


def main() -> None:
    device.keep_freed_memory()
    scan = Scan.load(layout.SCAN)
    evaluation = evaluate(
        config.load(layout.PARAMS),
        Plan.load(layout.PLAN),
        Dataset(layout.DATASET, layout.cache()),
        Evidence.load(layout.MASKS),
        guided=load_model(layout.GUIDED),
        plain=load_model(layout.PLAIN),
        scan=scan,
    )
    warnings = files.read_json(layout.VALIDATION)["warnings"]
    summary = "\n".join(findings.verdict(evaluation))
    files.write_json(layout.METRICS, evaluation.metrics())
    files.write_text(layout.REPORT, page.render(evaluation, warnings, scan))
    files.write_text(layout.SUMMARY, summary + "\n")
    plots.write_dvc_plots(evaluation, layout.PLOTS)
    print(summary)


if __name__ == "__main__":
    with errors.exit_on_error():
        main()
