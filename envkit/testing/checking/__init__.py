"""The checker. `check.py` is where it starts."""
