# The paper's §4.9.
question: Do both losses converge?
vary:
  method: [jcnn-f, jcnn-c]
seeds: [0]
