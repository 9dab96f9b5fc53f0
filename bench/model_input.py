"""What the workers that prepare a model's input agree on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from python_worker import Json

PAD = 114
TOLERANCE = 1.0  # The mean difference that a picture may have from the peer's, in levels of 255.


def letterbox_area(width: int, height: int, side: int) -> tuple[int, int, int, int]:
    """The left, top, width and height of the picture in a square letterbox."""
    scale = side / max(width, height)
    columns, rows = round(width * scale), round(height * scale)
    return (side - columns) // 2, (side - rows) // 2, columns, rows


def compare(found: Iterable[Any], wanted: Iterable[Any]) -> Json:
    """Takes pictures of PyTorch or NumPy, with samples from 0 to 1. `wanted` is float32."""
    errors = []
    for ours, theirs in zip(found, wanted, strict=True):
        if ours.shape != theirs.shape:
            raise ValueError(f"a picture is {ours.shape}, where the peer's is {theirs.shape}")
        errors.append(255 * float(abs(ours - theirs).mean()))
    right = sum(error <= TOLERANCE for error in errors)  # A NaN is not right.
    return {"compared": len(errors), "differing": len(errors) - right, "error_levels": max(errors)}
