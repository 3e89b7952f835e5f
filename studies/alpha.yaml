# The paper's §4.3.
question: How does the weight of the mask loss change a model?
settings: { method: jcnn-c }
vary:
  alpha: [0, 0.2, 0.5, 1, 2]
seeds: [0, 1, 2]
