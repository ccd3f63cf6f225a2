"""Specs to and from Gymnasium's spaces, arrays, TorchRL's specs and JSON."""
