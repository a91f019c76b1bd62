# The study that `dvc repro` runs. Any key may be left out; docs/params.md lists them all.

data:
  source: drawn-sample  # or your folder or zip of photos with YOLO, VOC, COCO or LabelMe labels
  classes:
    rename: {}          # {old: new}; classes given one name are merged
    drop: []
    defects: []

study: quick            # quick is sized for a CPU; paper1, paper2 and full need a GPU

split:
  keep: false           # true keeps the split that came with the data, less its leaks
  burst_seconds: 3      # photos taken this close together stay in one split
  pattern: null         # so do paths in which this regular expression matches alike

# From here on, null keeps the study's own value.
augment:
  copies: null          # offline copies of each training photo
  mosaic: null          # probability
  rotate: null          # degrees

tune:
  trials: null          # short runs per family, to choose the learning rate; 0 for none

train:
  models: null          # a list of names from `railfast models`
  seeds: null           # trainings of each model
  size: null            # pixels, a multiple of 32
  epochs: null
  learning_rate: null   # if given, it is used and nothing is tuned

placement: {}           # move a module to other slots, such as {dhsa: [c4]}; see docs/models.md
