# `check` runs every time. It validates params.yaml and writes a stamp of each later stage's
# settings, outside files and code, so those stages rerun only when their own inputs change.
stages:
  check:
    cmd: python -m flows check
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/stamps:
          persist: true

  ingest:
    cmd: python -m flows ingest
    deps:
      - data/stamps/ingest.json
    outs:
      - data/ingested
      - reports/audit.json
      - reports/contact-sheet.jpg

  split:
    cmd: python -m flows split
    deps:
      - data/stamps/split.json
      - data/ingested
    outs:
      - reports/split.csv
      - split.json:  # kept between runs, so that photos stay in their splits
          cache: false
          persist: true

  augment:
    cmd: python -m flows augment
    deps:
      - data/stamps/augment.json
      - data/ingested
      - split.json
    outs:
      - data/augmented
      - reports/augmentation.jpg

  tune:
    cmd: python -m flows tune
    deps:
      - data/stamps/tune.json
      - data/ingested
      - split.json
      - data/augmented
    outs:
      - data/tuned.json:  # kept, like the runs, so that a clone repeats none of the work
          persist: true

  train:
    cmd: python -m flows train
    deps:
      - data/stamps/train.json
      - data/ingested
      - split.json
      - data/augmented
      - data/tuned.json
    outs:
      - data/runs:
          persist: true

  detect:
    cmd: python -m flows detect
    deps:
      - data/stamps/detect.json
      - data/ingested
      - split.json
      - data/runs
    outs:
      - data/detections

  evaluate:
    cmd: python -m flows evaluate
    deps:
      - data/stamps/evaluate.json
      - data/ingested
      - split.json
      - data/runs
      - data/detections
    outs:
      - data/scores.json

  report:
    cmd: python -m flows report
    deps:
      - data/stamps/report.json
      - data/scores.json
      - data/tuned.json
      - reports/audit.json
      - reports/contact-sheet.jpg
      - reports/augmentation.jpg
    outs:
      - reports/report.html
      - reports/results.csv
      - reports/tables
      - reports/figures
      - reports/plots
    metrics:
      - reports/metrics.json

  release:
    cmd: python -m flows release
    deps:
      - data/stamps/release.json
      - data/runs
      - data/scores.json
      - reports/results.csv  # so that there is a report even if no model can be released
    outs:
      - release

plots:
  - reports/plots/training.csv:
      template: .dvc/by-model.json
      x: epoch
      y: val_map50_95
  - reports/plots/precision.csv:
      template: .dvc/by-model.json
      x: recall
      y: precision
  - reports/plots/miss_rate.csv:
      template: .dvc/by-model.json
      x: fppi
      y: miss_rate
