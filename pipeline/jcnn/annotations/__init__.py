"""Annotation files of any format, read into shared shapes and drawn as masks."""
