# Baselines against yolo11n, with the recipe of results/paper2. docs/results.md says how to repeat it.
data:
  source: ../rail-clips
  classes: {defects: [track_bolt_missing]}
split: {folds: 3}
augment: {copies: 0, mosaic: 0, scale: 0.2}
tune: {trials: 0}
train:
  models: [yolo11n, railfast-n, yolov10n, yolov4-tiny, yolov7-tiny, yolox-tiny]
  seeds: 3
  size: 96
  epochs: 26
  learning_rate: 0.008
evaluate: {conditions: false}
release: {format: none}
