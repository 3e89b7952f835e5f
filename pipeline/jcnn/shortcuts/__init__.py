"""Find out whether any function from images to answers uses a shortcut."""
