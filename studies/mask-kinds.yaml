# The paper's §4.4, with each kind made from the project's own masks.
question: How exact must a mask be?
vary:
  data.mask_kind: [exact, coarse, box, part, elsewhere]
seeds: [0, 1, 2]
