"""From users' folders to batches: images, labels, splits, packing and augmentation."""
