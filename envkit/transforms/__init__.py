"""Transforms: each is built from a spec, and holds the new spec, a function and its inverse."""

from envkit.transforms.base import Chain, EnvironmentTransform, Identity, Transform
from envkit.transforms.casting import Cast, SinglePrecision
from envkit.transforms.discrete import Discretize, OneHot
from envkit.transforms.functions import Map
from envkit.transforms.images import ChannelsFirst, Downsample, Grayscale, ImageToFloat, Resize
from envkit.transforms.rescaling import Canonical, ClipToBounds, Tanh, UnitScale
from envkit.transforms.rewards import Clip, Scale, Sign
from envkit.transforms.selection import Filter, Rename, Select
from envkit.transforms.shapes import Concat, ExpandScalars, Flatten
from envkit.transforms.stateful import Stateful

__all__ = [
    "Canonical",
    "Cast",
    "Chain",
    "ChannelsFirst",
    "Clip",
    "ClipToBounds",
    "Concat",
    "Discretize",
    "Downsample",
    "EnvironmentTransform",
    "ExpandScalars",
    "Filter",
    "Flatten",
    "Grayscale",
    "Identity",
    "ImageToFloat",
    "Map",
    "OneHot",
    "Rename",
    "Resize",
    "Scale",
    "Select",
    "Sign",
    "SinglePrecision",
    "Stateful",
    "Tanh",
    "Transform",
    "UnitScale",
]
