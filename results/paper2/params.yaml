# Paper 2's ablation, and railfast-n beside it. docs/results.md says how to repeat it.
data:
  source: ../rail-clips
  classes: {defects: [track_bolt_missing]}
split: {folds: 3}
augment: {copies: 0, mosaic: 0, scale: 0.2}
tune: {trials: 0}
ablation: {base: yolo11n, factors: [dhsa, bra, ppa]}
train: {seeds: 2, size: 96, epochs: 26, learning_rate: 0.008}
release: {format: none}
