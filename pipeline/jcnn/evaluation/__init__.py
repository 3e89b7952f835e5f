"""Metrics and the shortcut audit."""
