# Named sets of settings for `jcnn study NAME --preset PRESET`. They apply from top to bottom, and
# `a+b` applies when both a and b are chosen. docs/studies.md says how to get each data set.

pets:
  data.images: build/pets/images
  data.annotations: [build/pets/annotations/trimaps]
  data.labels: build/pets/labels.csv
  data.foreground: [1, 3]
  data.val_share: 0.025 # leaves the paper's 7,000 for training
  data.test_share: 0.025
  model.pretrained: true

brain:
  data.images: data/brain_mri
  data.annotations: []
  data.labels: null
  data.foreground: auto
  model.pretrained: true

idrid:
  data.images: data/idrid/A. Segmentation/1. Original Images
  data.annotations: [data/idrid/A. Segmentation/2. All Segmentation Groundtruths]
  data.labels: null
  data.foreground: [haemorrhages, hard exudates, soft exudates]
  model.pretrained: true

aeroplane-cow:
  data.images: data/aeroplane-cow/images
  data.annotations: [data/aeroplane-cow/masks]
  data.labels: null
  data.foreground: [1, 10]
  model.pretrained: true

paper: # --paper
  model.backbone: paper-pets
  model.pretrained: false
  data.size: 96
  alpha: 0.8
  guidance.propagate: false
  guidance.swap: false
  train.balance: false
  train.balance_groups: false
paper+brain: { model.backbone: paper-brain, alpha: 3 }
paper+idrid: { model.backbone: paper-idrid, data.size: [175, 250] }
paper+aeroplane-cow: { model.backbone: paper-aeroplane-cow, alpha: 1.5 }

authors:
  guidance.loss: authors

quick: # --quick, which also keeps only the first seed
  data.size: 64
  train.steps: 100
# The paper's networks need days on a CPU, so a small one stands in.
quick+paper: { model.backbone: small, data.size: 48, train.steps: 750 }
quick+paper+pets: { train.steps: 3000 } # with fewer, it barely beats guessing
quick+idrid: { data.size: [128, 192], train.steps: 100 }
