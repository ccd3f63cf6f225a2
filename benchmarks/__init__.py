"""Benchmarks. Each module with a `run` function yields `Result`s; see docs/performance.md."""
