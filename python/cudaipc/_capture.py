"""A stream with the methods of OpenCV's VideoCapture."""

from __future__ import annotations

import contextlib
import re
import time
from typing import Any

from . import _options
from ._errors import Closed, EndOfStream, Error, Timeout
from ._frame import Frame
from ._subscriber import Subscriber

# OpenCV's numbers for CAP_PROP_POS_MSEC, POS_FRAMES, FRAME_WIDTH, FRAME_HEIGHT and FPS.
_POSITION_MS, _POSITION, _WIDTH, _HEIGHT, _FPS = 0, 1, 3, 4, 5
_CONNECTION_POLL_SECONDS = 0.01


class Capture:
    """Stands in for cv2.VideoCapture, and takes a Subscriber's options. It needs NumPy.

    Unlike OpenCV's, read() raises when the stream fails, so that a crash never looks like its end.

    Its caller owns it, and one thread at a time may use it. Any thread may call release().
    """

    def __init__(self, address: _options.Address, **options: Any) -> None:
        self._subscriber = Subscriber(address, **options)
        self._wants_newest = self._subscriber._wants_only_newest
        self._opened_by = time.monotonic() + (options.get("connection_timeout", 5) or float("inf"))
        self._early: Frame | None = None  # Taken before it was asked for.
        self._grabbed: Frame | None = None
        self._properties: dict[int, float] = {}

    def isOpened(self) -> bool:
        """Whether there is a producer, which it awaits for `connection_timeout`."""
        try:
            while not (self._properties or self._subscriber.stats.connected):
                try:
                    self._look_ahead(_CONNECTION_POLL_SECONDS)
                except Timeout:
                    if time.monotonic() >= self._opened_by:
                        return False
        except Error:
            return False  # read() gives the reason.
        return not self._subscriber.closed

    def grab(self) -> bool:
        """Takes the next frame without converting it. False at the end, and after release()."""
        frame, self._early, self._grabbed = self._early, None, None
        try:
            if frame is None:
                frame = self._subscriber.get()
            elif self._wants_newest:
                with contextlib.suppress(Error):  # A failure comes again at the next call.
                    frame = self._subscriber.get(0)
        except (EndOfStream, Closed):
            return False
        self._grabbed = frame
        self._describe(frame)
        self._properties |= {_POSITION_MS: (frame.pts or 0) / 1e6, _POSITION: frame.index + 1}
        return True

    def retrieve(self) -> tuple[bool, Any]:
        """The grabbed frame as a BGR array of (height, width, 3), which is the caller's own."""
        import numpy  # The rest of the package works without it.

        if (frame := self._grabbed) is None:
            return False, None
        bgr = frame.convert("BGR")
        return True, numpy.asarray(bgr if bgr.device == "cpu" else bgr.download())

    def read(self) -> tuple[bool, Any]:
        """grab() and retrieve(). It gives (False, None) at the end of the stream."""
        self.grab()
        result = self.retrieve()
        self._grabbed = None  # The producer may have the frame back.
        return result

    def get(self, property_id: int) -> float:
        """The size, the rate or the position, by cv2.CAP_PROP_*; 0 for any other.

        The size and the rate wait for the first frame.
        """
        if property_id in (_WIDTH, _HEIGHT, _FPS) and not self._properties:
            with contextlib.suppress(Error):  # read() gives the reason.
                self._look_ahead(None)
        return float(self._properties.get(property_id, 0))

    def set(self, property_id: int, value: float) -> bool:
        """False, which is OpenCV's answer for what cannot be set: the producer decides it all."""
        return False

    def release(self) -> None:
        """Leaves the stream. Arrays stay valid."""
        self._subscriber.close()
        self._early = self._grabbed = None

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<cudaipc.Capture of {self._subscriber.address!r}>"

    def _look_ahead(self, timeout: float | None) -> None:
        self._early = frame = self._subscriber.get(timeout)
        self._describe(frame)

    def _describe(self, frame: Frame) -> None:
        rate = re.search(r"\bframerate=(?:\(fraction\))?(\d{1,10})/([1-9]\d{0,9})", frame.caps)
        fps = int(rate[1]) / int(rate[2]) if rate else 0
        self._properties |= {_WIDTH: frame.width, _HEIGHT: frame.height, _FPS: fps}
