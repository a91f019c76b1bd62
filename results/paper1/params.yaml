# Paper 1's ablation. docs/results.md says how to repeat it.
data:
  source: ../rail-clips
  classes: {defects: [track_bolt_missing]}
split: {folds: 3}
augment: {copies: 0}
tune: {trials: 0}
train:
  models: [yolox-nano, yolox-nano-ca, yolox-nano-bca-asff, yolox-nano-ca-asff]
  seeds: 2
  size: 96
  epochs: 90
  learning_rate: 0.012
release: {format: none}
