# Every setting and its default. `auto` follows from the data; `dvc repro plan` says how.
# Try a change without keeping it:  dvc exp run --temp -S alpha=1.5

method: jcnn-c # jcnn-c, jcnn-f, gain, or cnn for no guidance
alpha: 1.0 # weight of the loss that keeps activations inside the masks
seed: 0

data:
  images: data/demo/images # a folder, searched to any depth
  annotations: # files or folders that say where the evidence is; formats may be mixed
    - data/demo/masks
  artefacts: [] # annotations that mark a shortcut instead, such as a logo or a ruler
  external: [] # labelled folders that are only tested on, such as another site's
  labels: data/demo/labels.csv # one file or several; null: any among the images; []: none
  columns: # of the labels files: a name, a list for label and unit, or null for none
    image: auto
    label: auto
    split: auto
    unit: auto # what must stay in one split, such as a patient
    group: auto # a few kinds of image, such as sites; see train.balance_groups
  folders: auto # each level's role, as in unit/label: label, split, unit, group or ignore
  label_separator: auto # between several labels in one cell, such as space or +; null for none
  uncertain: auto # what -1 or n/a in a 0/1 column means: leave-out, present or absent
  near_copies: true # keep other shots of one item, also mirrored or turned, in one split
  foreground: auto # label-map values or shape labels that count as evidence, such as [1, 3]
  artefact_foreground: auto # the same for data.artefacts, such as [ruler]
  no_evidence: auto # classes with nothing to draw, such as [healthy]; [] for none
  size: auto # network input in pixels: one side, or [height, width]
  val_share: 0.1 # of new images; an image's split never changes once splits.csv holds it
  test_share: 0.15
  train_size: null # train on this many images; null for all, or a sample of very many
  mask_count: null # use this many of their drawn masks; null for all
  mask_classes: null # use only these classes' masks, such as [cow]; null for all
  mask_kind: exact # spoil the masks, to see what matters: coarse, box, part or elsewhere

model:
  # two-looks (objects) and patches (defects) train a head on a frozen ViT; fine-tune trains all.
  recipe: auto
  # A timm name, a folder with a timm model, small, or one of the paper's networks:
  # paper-pets, paper-aeroplane-cow, paper-brain, paper-idrid.
  backbone: auto
  mask_backbone: auto # the network that estimates masks: a timm name or folder
  pretrained: false # start from published weights. The demo needs none; `jcnn init` sets true

guidance: # with both false, training is the paper's method as published
  propagate: true # train on estimated masks where none is drawn
  swap: true # put each image's evidence on another image's background
  loss: equations # the paper's Eq. 1 and 2, or `authors` for the form in its code

train:
  epochs: auto
  steps: auto # a number here wins over epochs
  batch_size: auto
  learning_rate: auto
  balance: true # draw every class equally often
  balance_groups: true # stop a site or other group (data.columns.group) from telling the class
  mirror: true # false if left and right tell classes apart
  recall: null # such as 0.95: set thresholds on validation data to find this share of cases
  device: auto # cuda, mps or cpu
  processes: 1 # more trains each model with torchrun and DDP, one process a GPU

card: # your words for the report's model card
  intended_use: null # what the model is for, and what not
  credit: null # who made the images and labels, and under which licence

tracking:
  server: null # an MLflow server's URL; null for mlflow.db here. MLFLOW_TRACKING_URI overrides it
  experiment: jcnn
  model: jcnn # the name in MLflow's model registry

promotion:
  margin: 0.15 # `jcnn retrain` keeps the champion if one class drops this far, or the mean 4% as far

study:
  workers: auto # cells that `jcnn study` runs at once: one a GPU, or one a core
  ray: null # a Ray cluster's address, or auto: cells, features and predictions then run there
  pets: https://www.robots.ox.ac.uk/~vgg/data/pets/data # Oxford-IIIT Pets: its URL, or your copy
  mnist: data/mnist # a folder with MNIST's IDX files
