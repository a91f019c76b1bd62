# How much augmenting before the split inflates a score. docs/results.md says how to repeat it.
data:
  source: ../rail-clips
  classes: {defects: [track_bolt_missing]}
split: {folds: 3}
augment: {copies: 0}
tune: {trials: 0}
train: {models: [yolo11n], seeds: 3, size: 128, epochs: 36, learning_rate: 0.008}
evaluate: {leakage: [yolo11n], conditions: false}
release: {format: none}
