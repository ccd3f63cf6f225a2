"""One module for each command, with a docstring, `USAGE`, `define(flags)` and `run`."""
