# The study that `dvc repro` runs. Any key may be left out; docs/params.md lists them all.

data:
  source: drawn-sample  # or your folder or zip of photos with YOLO, VOC, COCO or LabelMe labels
  classes:
    rename: {}          # {old: new}; classes given one name are merged
    drop: []
    defects: []         # the classes that should raise an alarm

study: quick            # quick is sized for a CPU; paper1, paper2 and full need a GPU

split:
  keep: false           # true keeps the split that came with the data, less its leaks
  burst_seconds: 3      # photos taken this close together stay in one split
  pattern: null         # so do paths in which this regular expression matches alike
  folds: null           # 5 tests on nine photos in ten, for small datasets, and trains 5 times as much

# From here on, null keeps the study's own value.
augment:
  copies: null          # offline copies of each training photo
  mosaic: null          # probability
  rotate: null          # degrees

tune:
  trials: null          # short runs per family, to choose the recipe; 0 for none
  space: {}             # ranges that multiply the recipe's values, such as {box_gain: [0.5, 2]}

train:
  models: null          # a list of names from `railfast models`
  seeds: null           # trainings of each model
  size: null            # pixels, a multiple of 32
  epochs: null
  learning_rate: null   # if given, it is used and not tuned

evaluate:
  false_alarms_per_photo: null  # the budget at which defect recall is reported and alarms are set
  external: null        # a second labelled dataset to test on
  leakage: []           # models to train the papers' way too, to measure the inflation

release:
  format: onnx          # or openvino, or none
  min_fps: null
  max_size_kb: null

# Your own blocks, such as {se: {block: blocks.py:SE, slots: [c5]}}; see docs/own-modules.md.
modules: {}
ablation:
  base: yolo11n
  factors: null         # modules to try in every combination, in place of the study's models
placement: {}           # move a module to other slots, such as {dhsa: [c4]}; see docs/models.md
