"""Frames with known pixels, and batches as NumPy arrays, on any transport."""

import ctypes
import itertools

import numpy as np

import reference
import workers

_numbers = itertools.count()


def frame_of(lab, name, components, **options):
    """A received frame. It stays valid after its producer has gone."""
    height, width = components["Y" if "Y" in components else "R"].shape
    return frame_of_planes(
        lab, name, width, height, reference.planes_of(name, components), **options
    )


def frame_of_planes(lab, name, width, height, planes, **options):
    address = str(lab.folder / f"frame-{next(_numbers)}")
    options |= {"format": name, "width": width, "height": height, "wait_for_clients": 1}
    with (
        workers.publisher(lab, address=address, **options) as out,
        workers.subscriber(lab, address=address) as frames,
    ):
        out.publish(planes)
        frame = frames.get()
        # A legacy producer's memory goes with it.
        return frame.copy() if lab.transport.mode == "legacy" else frame


def rgb_frame(lab, picture):
    return frame_of(lab, "RGB", dict(zip("RGB", picture.transpose(2, 0, 1), strict=True)))


def noise_frame(lab, random, name, width, height):
    """A frame, and its pixels as the reference sees them."""
    components = reference.random_components(random, name, width, height)
    return frame_of(lab, name, components), reference.rgb_of(name, components)


def array_of(batch):
    """A copy on the host. bfloat16 becomes float32."""
    array = np.empty(batch.shape, batch.dtype.replace("bfloat16", "uint16"))
    address = ctypes.c_void_p(batch.data_ptr())
    if batch.device == "cpu":
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
    elif array.size:
        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        device = int(batch.device.removeprefix("cuda:"))
        size = ctypes.c_size_t(array.nbytes)
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
        assert driver.cuCtxSetCurrent(context) == 0
        assert driver.cuMemcpyDtoH_v2(ctypes.c_void_p(array.ctypes.data), address, size) == 0
    return (array.astype(np.uint32) << 16).view(np.float32) if batch.dtype == "bfloat16" else array


# How far a sample may be from the reference, in levels of 255, before and by rounding.
ARITHMETIC = 0.02
ROUNDING = {"float32": 2.0**-23, "float16": 2.0**-11, "bfloat16": 2.0**-8}


def require_reference(found, rgb, context=None, **options):
    """Checks every sample of one picture, which is far stricter than a mean."""
    wanted = reference.transformed(rgb, **options)
    assert found.shape == wanted.shape, (context, options)
    dtype = options.get("dtype", "float32")
    if dtype == "uint8":
        allowed = 0.5 + ARITHMETIC
    else:
        allowed = ARITHMETIC / 255 / np.min(options.get("std", 1)) + ROUNDING[dtype] * np.abs(
            wanted
        )
    excess = np.abs(found - wanted) - allowed
    worst = np.unravel_index(np.nan_to_num(excess, nan=np.inf).argmax(), excess.shape)
    assert excess[worst] <= 0, (worst, found[worst], wanted[worst], context, options)
