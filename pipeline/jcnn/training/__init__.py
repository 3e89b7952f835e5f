"""The losses, mask propagation and the one training loop."""
