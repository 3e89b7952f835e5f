"""Backbones and heads. Every model returns logits and activation maps."""
