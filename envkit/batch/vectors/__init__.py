"""A Gymnasium vector environment as a batch."""
