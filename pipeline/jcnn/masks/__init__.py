"""From a few drawn masks to an estimate for every image."""
