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
          cache: false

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
      - data/tuned.json

  train:
    cmd: python -m flows train
    deps:
      - data/stamps/train.json
      - data/ingested
      - split.json
      - data/augmented
      - data/tuned.json
    outs:
      - data/runs

  evaluate:
    cmd: python -m flows evaluate
    deps:
      - data/stamps/evaluate.json
      - data/ingested
      - split.json
      - data/runs
    outs:
      - data/evaluation

  report:
    cmd: python -m flows report
    deps:
      - data/stamps/report.json
      - data/evaluation
      - data/tuned.json
      - reports/audit.json
      - reports/contact-sheet.jpg
      - reports/augmentation.jpg
    outs:
      - reports/report.html
      - reports/results.csv
    metrics:
      - reports/metrics.json
