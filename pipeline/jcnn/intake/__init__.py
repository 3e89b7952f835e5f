"""From the user's folders to a converted data set: finding, matching, labelling and splitting."""
