"""Damaged BMP files, for the exported program's reader under GCC's address and behaviour sanitizers."""

import io
import struct
import subprocess
import tempfile
from functools import cache, partial
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image

from support.fuzzing.damage import awkward_integer, damaged_bytes

_MISTAKE_STATUS = 2
# Where the numbers of the two headers lie.
_FIELDS = [2, 10, 14, 18, 22, 26, 28, 30, 34, 46, 54]


@cache
def reader():
    """The program, in a folder that lasts as long as this process."""
    folder, sources = tempfile.TemporaryDirectory(), resources.files("togi.export") / "program_sources"
    files = [sources / f"{name}.c" for name in ("bitmap", "picture_input", "support", "tensors")]
    flags = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    program = Path(folder.name) / "reader"
    main = Path(__file__).with_name("read_bitmap.c")
    subprocess.run(
        ["gcc", *flags, f"-I{sources}", main, *files, "-Wl,--wrap=read_file", "-lm", "-o", program],
        check=True,
    )
    return program, folder


def prepare(random, folder):
    pixels = np.frombuffer(random.randbytes(12 * 12 * 3), np.uint8).reshape(12, 12, 3)
    picture = Image.fromarray(pixels[: random.randint(1, 12), : random.randint(1, 12)])
    picture.convert(random.choice(["L", "P", "RGB", "RGBA"])).save(file := io.BytesIO(), "BMP")
    content = bytearray(file.getvalue())
    for _ in range(random.choice([0, 1, 1, 2, 3])):
        at = random.choice(_FIELDS)
        near = random.choice([struct.unpack_from("<i", content, at)[0], len(content), 24, 32])
        struct.pack_into("<I", content, at, awkward_integer(random, near) % 2**32)
    (path := folder / "picture.bmp").write_bytes(
        damaged_bytes(content, random) if random.random() < 0.4 else content
    )
    return partial(_read, path)


def _read(path, report):
    result = subprocess.run([reader()[0], path], capture_output=True, text=True, timeout=300, env={})
    if result.returncode == _MISTAKE_STATUS and result.stderr.startswith(f"Error: '{path}'"):
        return "refused"
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return "read"
