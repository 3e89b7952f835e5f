# The paper's §4.2.
question: Where does each method look?
vary:
  method: [cnn, gain, jcnn-f, jcnn-c]
seeds: [0]
