"""Saves and restores sources that have no `snapshot` of their own."""
