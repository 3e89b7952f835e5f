"""Find what tells the class in a data set, but is not the object. No model or mask is needed.

Each check proposes candidates from one half of the images, and `run` tests them on the other.
"""
