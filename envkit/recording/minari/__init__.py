"""Episodes to and from Minari's datasets."""
