# Yadu, Suhas and Sinha (2021), with Pets' photos and trimaps for ImageNet's.
question: Does an ImageNet ResNet's A-ACE peak on the object?
experiment: ace-imagenet
seeds: [0]
