# Users' files and installed code cannot be listed here by name, so `stamp` and `inventory` always
# run and write their hashes. Later stages run again only when those change.
stages:
  stamp:
    desc: Check the settings, and hash the library and any backbone folders.
    cmd: python -m stages.stamp
    always_changed: true
    deps: [stages/stamp.py]
    params: [model.backbone, model.mask_backbone]
    outs: [build/stamp.json]

  demo:
    desc: Draw a small data set whose backgrounds give the class away.
    cmd: python -m stages.demo
    deps: [stages/demo.py, build/stamp.json]
    outs: [data/demo]

  inventory:
    desc: Hash every image, annotation and labels file.
    cmd: python -m stages.inventory
    always_changed: true
    deps: [stages/inventory.py, build/stamp.json, "${data.images}"]
    params: [data.images, data.annotations, data.artefacts, data.external, data.labels]
    outs: [build/inventory.json]

  convert:
    desc: Make the manifest, the splits and the masks.
    cmd: python -m stages.convert
    deps: [stages/convert.py, build/stamp.json, build/inventory.json]
    params: [data]
    outs: [build/dataset, build/external]

  validate:
    desc: Check the manifest with Great Expectations.
    cmd: python -m stages.validate
    deps: [stages/validate.py, build/stamp.json, build/dataset]
    outs: [build/validation.json, problems.html]

  plan:
    desc: Resolve every `auto`, say why and at what cost, and store what each later step will do.
    cmd: python -m stages.plan
    deps: [stages/plan.py, build/stamp.json, build/dataset, build/validation.json]
    params: [method, alpha, seed, data, model, guidance, train]
    outs: [build/plan]

  # A part of the plan holds the hashes of its data and code, so it is all that a step depends on.
  propagate:
    desc: Estimate masks from the training split's drawn ones.
    cmd: python -m stages.propagate
    deps: [stages/propagate.py, build/plan/masks.json]
    outs: [build/masks]

  train_plain:
    desc: Train the baseline, from the same backbone and data but without masks.
    cmd: python -m stages.train_plain
    deps: [stages/train_plain.py, build/plan/baseline.json]
    outs: [build/trained/plain]

  train:
    desc: Train the guided model.
    cmd: python -m stages.train
    deps: [stages/train.py, build/plan/guided.json, build/masks, build/trained/plain]
    outs: [build/trained/guided]

  calibrate:
    desc: Calibrate both models' confidence, familiarity and decision thresholds.
    cmd: python -m stages.calibrate
    deps: [stages/calibrate.py, build/stamp.json, build/trained/guided, build/trained/plain]
    params: [train.recall]
    outs: [build/guided, build/plain]

  # It reads the labels files' other columns, which only the inventory's hashes stand for.
  scan:
    desc: Find what tells the class in the data, but is not the object.
    cmd: python -m stages.scan
    deps: [stages/scan.py, build/stamp.json, build/inventory.json, build/dataset, build/validation.json]
    params: [data, model, train.device]
    outs: [build/scan.json]

  evaluate:
    desc: Test and audit both models, and write the report.
    cmd: python -m stages.evaluate
    deps:
      - stages/evaluate.py
      - build/stamp.json
      - build/dataset
      - build/external
      - build/validation.json
      - build/plan
      - build/masks
      - build/scan.json
      - build/guided
      - build/plain
    params: [method, alpha, seed, data, model, guidance, train, card]
    outs: [report.html, build/summary.txt, build/predictions.csv, build/plots]
    metrics:
      - metrics.json: { cache: false }

  publish:
    desc: Log the run and its model to MLflow, unless they are there already.
    cmd: python -m stages.publish
    always_changed: true
    deps:
      - stages/publish.py
      - build/stamp.json
      - build/guided
      - build/plain
      - metrics.json
      - report.html
    params: [method, alpha, seed, data, model, guidance, train, tracking, promotion]

plots:
  - Validation accuracy:
      x: step
      y:
        build/plots/guided/curves.csv: val_accuracy
        build/plots/plain/curves.csv: val_accuracy
  - Guided losses:
      x: step
      y:
        build/plots/guided/curves.csv: [class_loss, mask_loss]
  - build/plots/guided/answers.csv: { template: confusion, x: answer, y: truth, title: Guided }
  - build/plots/plain/answers.csv: { template: confusion, x: answer, y: truth, title: Plain }
