"""A stack's transforms, taken out and chained, with no environment."""

from envkit.pipeline.chained import Pipeline

__all__ = ["Pipeline"]
