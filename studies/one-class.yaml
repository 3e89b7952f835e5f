# The paper's §4.5.
question: Are masks for one class enough?
vary:
  data.mask_classes: [each, null] # each class alone, then all
seeds: [0, 1, 2]
