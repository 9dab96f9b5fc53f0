"""Changes to a file's bytes, for the kinds of file that FFmpeg does not write."""

import re
import struct


def _find_boxes(mp4: bytes, path: str) -> list[tuple[int, int]]:
    """The offset and the size of each box on a path such as "moov/trak"."""
    boxes, offset = [], 0
    for wanted in path.encode().split(b"/"):
        while (header := struct.unpack_from(">I4s", mp4, offset))[1] != wanted:
            offset += header[0]
        boxes.append((offset, header[0]))
        offset += 8
    return boxes


def with_display_matrix(mp4: bytes, rotation: int, mirrored: bool) -> bytes:
    """A player turns the picture clockwise, and then swaps left and right if it is mirrored."""
    cos, sin = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}[rotation]
    across = -1 if mirrored else 1
    a, b, c, d = (each << 16 for each in (cos * across, sin, -sin * across, cos))
    offset, size = _find_boxes(mp4, "moov/trak/tkhd")[-1]
    result = bytearray(mp4)
    struct.pack_into(">9i", result, offset + size - 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    return bytes(result)


def with_edit_list(mp4: bytes, edits: list[tuple[int, int]], rate: int) -> bytes:
    """Each edit is a first frame and a count. The moov box must be last, so that no frame moves."""

    def timescale(path):
        return struct.unpack_from(">I", mp4, _find_boxes(mp4, path)[-1][0] + 20)[0]

    movie_ticks, media_ticks = timescale("moov/mvhd"), timescale("moov/trak/mdia/mdhd")
    *parents, (offset, size) = _find_boxes(mp4, "moov/trak/edts/elst")
    (delay,) = struct.unpack_from(">i", mp4, offset + 20)
    box = struct.pack(">I4sII", 16 + 12 * len(edits), b"elst", 0, len(edits))
    for first, count in edits:
        start = delay + first * media_ticks // rate
        box += struct.pack(">IiI", count * movie_ticks // rate, start, 1 << 16)
    result = bytearray(mp4[:offset] + box + mp4[offset + size :])
    for parent, parent_size in parents:
        struct.pack_into(">I", result, parent, parent_size + len(box) - size)
    return bytes(result)


def with_parameter_sets_once(stream: bytes, codec: str) -> bytes:
    """Zeros may follow any NAL unit, so they erase the repeats without moving MPEG-TS packets."""
    headers = {"h264": (b"\x67", b"\x68"), "hevc": (b"\x40\x01", b"\x42\x01", b"\x44\x01")}[codec]
    for header in headers:
        first = re.search(b"\0\0\1" + re.escape(header) + b".*?(?=\0\0[\0\1])", stream, re.DOTALL)
        rest = stream[first.end() :].replace(first[0], bytes(len(first[0])))
        stream = stream[: first.end()] + rest
    return stream


def packed_b_frames(m4v: bytes) -> list[bytes]:
    """Packets as DivX writes them, from a bare MPEG-4 stream of 17 to 32 frames a second.

    A B-frame shares the packet of the frame before it, and an empty frame makes up the count.
    """
    picture = b"\0\0\1\xb6"
    groups = []
    for frame in re.findall(b".*?" + picture + b".*?(?=\0\0\1|\\Z)", m4v, re.DOTALL):
        if frame.partition(picture)[2][0] >> 6 == 2:
            groups[-1].append(frame)
        else:
            groups.append([frame.replace(b"\0\0\1\xb3", b"\0\0\1\xb2DivX503b1393p\0\0\1\xb3")])
    packets = []
    for anchor, *b_frames in groups:
        packets += [anchor + b"".join(b_frames[:1]), *b_frames[1:]]
        if b_frames:
            # The empty frame is a P-frame that is not coded, at the same time as the anchor.
            bits = f"{int.from_bytes(anchor.partition(picture)[2][:4], 'big'):032b}"
            time = re.match("..1*01(.{5})", bits)[1]
            packets.append(picture + int(f"0101{time}1001111", 2).to_bytes(2, "big"))
    return packets


def with_avi_packets(avi: bytes, packets: list[bytes]) -> bytes:
    """Replaces the packets of an AVI that has one MPEG-4 track by as many others."""
    movi, index = avi.index(b"movi"), avi.rindex(b"idx1")
    body, entries = b"movi", b""
    for packet in packets:
        is_key = packet.startswith(b"\0\0\1\xb0")
        entries += struct.pack("<4sIII", b"00dc", 0x10 * is_key, len(body), len(packet))
        body += struct.pack("<4sI", b"00dc", len(packet)) + packet + bytes(len(packet) % 2)
    riff = (
        avi[8 : movi - 4] + struct.pack("<I", len(body)) + body + avi[index : index + 8] + entries
    )
    return struct.pack("<4sI", b"RIFF", len(riff)) + riff
