"""Pictures for a notebook, as HTML that needs no file and no extra."""

from __future__ import annotations

import base64
import struct
import zlib
from typing import Any

import numpy as np

_WIDTH, _HEIGHT, _MOST_POINTS = 480, 80, 1000


def _png(picture: Any) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    height, width, _ = picture.shape
    # 8 bits a channel, RGB; each row begins with a 0, for no filter.
    header = struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    rows = np.pad(picture.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    parts = (b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)


def figure_html(picture: Any, row: int) -> str:
    """An RGB array, with its row's number beneath."""
    data = base64.b64encode(_png(picture)).decode()
    return (
        '<figure style="display:inline-block;margin:2px;text-align:center">'
        f'<img src="data:image/png;base64,{data}" alt="Observation {row}" '
        'style="height:96px;max-width:192px;object-fit:contain;image-rendering:pixelated">'
        f"<figcaption>{row}</figcaption></figure>"
    )


def curve_html(values: Any) -> str:
    """Finite numbers, not all the same, as a line, with the least and the greatest beside it."""
    low, high = float(values.min()), float(values.max())
    places = np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS).astype(int))
    xs = places / (len(values) - 1) * _WIDTH
    ys = 2 + (high - values[places]) / (high - low) * (_HEIGHT - 4)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    return (
        f'<div><svg width="{_WIDTH + 80}" height="{_HEIGHT}" font-size="12" fill="currentColor">'
        f'<polyline points="{points}" fill="none" stroke="#2a7ab0" stroke-width="2"/>'
        f'<text x="{_WIDTH + 6}" y="10">{high:.4g}</text>'
        f'<text x="{_WIDTH + 6}" y="{_HEIGHT}">{low:.4g}</text></svg></div>'
    )
