"""The page on which people draw masks, and the order in which it asks."""
