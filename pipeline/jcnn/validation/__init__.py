"""Expectations that the data must meet before training, and their messages."""
