"""What NumPy does not know of dtypes: PyTorch's, and that ml_dtypes' bfloat16 is a float."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from envkit._extras import loaded_class, require


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """As `np.dtype`, which also takes PyTorch's dtypes and the name "bfloat16"."""
    if isinstance(dtype, loaded_class("torch", "dtype")):
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype == "bfloat16":
        dtype = require("ml_dtypes", "arrays").bfloat16
    return np.dtype(dtype)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, with "f" for bfloat16, which NumPy files under raw bytes."""
    kind = dtype.kind
    return "f" if kind == "V" and is_bfloat16(dtype) else kind


@functools.cache
def largest_float(dtype: np.dtype[Any]) -> float:
    """The greatest finite value of a float dtype."""
    library = require("ml_dtypes", "arrays") if is_bfloat16(dtype) else np
    return float(library.finfo(dtype).max)
