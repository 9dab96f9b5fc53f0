"""A PyTorch worker between two pipelines: it marks each frame's brightest tile, and says where.

gst-launch-1.0 videotestsrc pattern=ball ! video/x-raw,format=RGB ! cudaipcsink2 address=/tmp/cam0 &
python annotate.py /tmp/cam0 /tmp/marked &
gst-launch-1.0 cudaipcsrc2 address=/tmp/marked ! videoconvert ! autovideosink
"""

import argparse
import itertools

import torch

import cudaipc

TILE = 16


def brightest_tile(pixels: torch.Tensor) -> tuple[int, int]:
    """Stands in for a detector. Returns x and y."""
    tiles = torch.nn.functional.avg_pool2d(pixels.float().sum(dim=2).unsqueeze(0), TILE)[0]
    row, column = divmod(int(tiles.argmax()), tiles.shape[1])
    return column * TILE, row * TILE


def annotate(frame: cudaipc.Frame, out: cudaipc.Publisher) -> None:
    pixels = torch.from_dlpack(frame)
    x, y = brightest_tile(pixels)

    # The received frame is read-only, so the result is drawn straight into the outgoing one.
    result = out.acquire()
    canvas = torch.from_dlpack(result)
    canvas.copy_(pixels)
    canvas[y : y + TILE, x : x + TILE].bitwise_not_()

    region = {"type": "bright", "x": x, "y": y, "width": TILE, "height": TILE}
    meta = {"GstVideoRegionOfInterestMeta": region, "Annotation": {"source-frame": frame.index}}
    out.publish(result, pts=frame.pts, duration=frame.duration, meta=meta)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="the address of a producer of RGB frames")
    parser.add_argument("destination", help="the address to publish at")
    arguments = parser.parse_args()

    with cudaipc.Subscriber(arguments.source, delivery="lossless") as frames:
        first = frames.get()
        # If the source fails, the exception passes through this block and so to our consumers.
        with cudaipc.Publisher(
            arguments.destination,
            format=first.format,
            width=first.width,
            height=first.height,
            colorimetry=first.colorimetry,
            wait_for_clients=1,
        ) as out:
            for frame in itertools.chain([first], frames):
                annotate(frame, out)


if __name__ == "__main__":
    main()
