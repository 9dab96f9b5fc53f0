"""Feeds many live cameras to one PyTorch model, in batches. Cameras may come and go.

gst-launch-1.0 videotestsrc is-live=true ! video/x-raw,format=RGB ! cudaipcsink2 address=/tmp/cam0 &
python cameras.py /tmp/cam0 /tmp/cam1
"""

import argparse
import contextlib
import logging

import torch

import cudaipc

INPUT_SIZE = (224, 224)


def model(batch: torch.Tensor) -> torch.Tensor:
    """Stands in for a network: the brightness of each image in an (N, 3, H, W) batch."""
    return batch.mean(dim=(1, 2, 3))


def as_input(frame: cudaipc.Frame, device: str) -> torch.Tensor:
    pixels = torch.from_dlpack(frame)  # No copy, and read-only: never change it in place.
    image = pixels.to(device).permute(2, 0, 1).unsqueeze(0).float()
    return torch.nn.functional.interpolate(image, INPUT_SIZE, mode="bilinear")


def serve(cameras: list[cudaipc.Subscriber], device: str) -> None:
    while cameras:
        frames = {}
        # An offline camera is simply never ready, and joins in again when it is back.
        for camera in cudaipc.wait(cameras):
            try:
                frames[camera] = camera.get(timeout=0)
            except cudaipc.Error as error:  # One that reconnecting cannot cure.
                logging.error("giving up on %s: %s", camera.address, error)
                cameras.remove(camera)
        if not frames:
            continue
        results = model(torch.cat([as_input(frame, device) for frame in frames.values()]))
        for (camera, frame), result in zip(frames.items(), results.tolist(), strict=True):
            print(f"{camera.address!s} frame {frame.index}: {result:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("addresses", nargs="+", help="of producers of RGB frames")
    addresses = parser.parse_args().addresses
    logging.basicConfig(format="%(message)s")
    cameras = [cudaipc.Subscriber(address, reconnect="always") for address in addresses]
    with contextlib.suppress(KeyboardInterrupt), torch.inference_mode():
        serve(cameras, "cuda" if torch.cuda.is_available() else "cpu")


if __name__ == "__main__":
    main()
