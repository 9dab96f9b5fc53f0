"""Compiles each kernel under lib/ to the PTX beside it, or checks that the PTX is up to date.

The PTX is checked in, so that no build needs a CUDA compiler. It is made by the pinned NVRTC of the
lint environment, whose version decides the oldest driver that can load it.
"""

import argparse
import ctypes
import sys
from pathlib import Path

LIB = Path(__file__).resolve().parent.parent / "lib"
OPTIONS = ("-arch=compute_50", "-std=c++17", "-default-device", "-prec-div=false", f"-I{LIB}")

# NVRTC has no standard library.
CSTDINT = b"""#pragma once
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;
"""


def strings(*texts: bytes) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*texts)


def result_of(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def compile_to_ptx(nvrtc: ctypes.CDLL, source: Path) -> str:
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source.read_bytes(),
        source.name.encode(),
        1,
        strings(CSTDINT),
        strings(b"cstdint"),
    )
    try:
        options = strings(*map(str.encode, OPTIONS))
        if nvrtc.nvrtcCompileProgram(program, len(options), options) != 0:
            sys.exit(result_of(nvrtc, program, "ProgramLog"))
        return result_of(nvrtc, program, "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def as_literal(ptx: str, source: Path) -> str:
    lines = (" ".join(line.split()) for line in ptx.splitlines())
    code = "\n".join(line for line in lines if line and not line.startswith("//"))
    return f'// Made by ./run kernels from {source.name}.\nR"ptx(\n{code}\n)ptx"\n'


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run kernels", description=__doc__)
    parser.add_argument("--nvrtc", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--check", action="store_true", help="change nothing")
    arguments = parser.parse_args()
    nvrtc = ctypes.CDLL(arguments.nvrtc)
    status = 0
    for source in sorted(LIB.rglob("*.cu")):
        target = source.with_suffix(".ptx.inc")
        text = as_literal(compile_to_ptx(nvrtc, source), source)
        if target.exists() and target.read_text() == text:
            continue
        if arguments.check:
            print(f"{target.relative_to(LIB.parent)} does not match its source: run ./run kernels")
            status = 1
        else:
            target.write_text(text)
    return status


if __name__ == "__main__":
    sys.exit(main())
