"""Train image classifiers that look at the evidence, and prove that they do."""
