"""The pixels of a stamped frame, as kit/stamp.cpp makes them."""

import numpy as np

FORMATS = (  # noqa: SIM905
    "I420 YV12 NV12 NV21 P010_10LE P012_LE P016_LE I420_10LE I420_12LE Y444 Y444_10LE Y444_12LE "
    "Y444_16LE BGRA RGBA RGBx BGRx ARGB ABGR RGB BGR BGR10A2_LE RGB10A2_LE Y42B I422_10LE "
    "I422_12LE YUY2 UYVY RGBP BGRP GBR GBR_10LE GBR_12LE GBR_16LE GBRA VUYA "
    "GRAY8 GRAY16_LE"
).split()


def stamp(number, plane, rows, row_bytes):
    """The visible bytes of one plane of frame `number`, as a (rows, row_bytes) uint8 array."""
    row, column = np.ogrid[:rows, :row_bytes]
    across = 2 * number + (number >> (8 * (column % 4))) + 7 * column + column // 256
    down = 59 * plane + 13 * row + row // 256
    return across.astype(np.uint8) + down.astype(np.uint8)


def number_of(first_plane):
    """The number in a frame's first four bytes. Compare with stamp() to check the others."""
    first_row = np.asarray(first_plane)[0].tobytes()[:4]
    number = first_row[0] * pow(3, -1, 256) % 256
    for column in range(1, len(first_row)):
        number |= (first_row[column] - 2 * number - 7 * column) % 256 << (8 * column)
    return number
