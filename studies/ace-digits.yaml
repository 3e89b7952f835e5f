# Yadu, Suhas and Sinha (2021), on the MNIST files at study.mnist.
question: Does A-ACE peak on the pixels that tell two digits apart?
experiment: ace-digits
seeds: [0]
