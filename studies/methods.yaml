# The paper's §4.8, which is its Table 2.
question: Which of the four methods is best on this data?
vary:
  method: [cnn, gain, jcnn-f, jcnn-c]
seeds: [0, 1, 2]
