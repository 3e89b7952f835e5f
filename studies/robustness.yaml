# The paper's §4.7.
question: Do the models hold on new backgrounds and in other light?
vary:
  method: [cnn, gain, jcnn-f, jcnn-c]
robustness: true
seeds: [0, 1, 2]
