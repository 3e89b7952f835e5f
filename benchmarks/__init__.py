"""Measurements for the manual. A regular package, as a dependency has shipped one of this name."""
