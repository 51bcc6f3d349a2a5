"""Counts the instructions that an emulated CPU executes, with a QEMU plugin."""

import shutil
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from togi.extras import the_extra
from togi.remote.errors import RemoteError, quoted

_SOURCE = Path(__file__).parent / "sources" / "count_instructions.c"


class InstructionCounter:
    """For one run of QEMU, which takes `options`."""

    def __init__(self, folder: Path) -> None:
        plugin, self._log = folder / "count_instructions.so", folder / "instructions"
        # QEMU supplies the plugin's functions, which the linker of macOS must be told to expect.
        unresolved = ["-Wl,-undefined,dynamic_lookup"] if sys.platform == "darwin" else []
        flags = ["-O2", "-shared", "-fPIC", *unresolved]
        built = subprocess.run([*_host_compiler(), *flags, _SOURCE, "-o", plugin], capture_output=True)
        if built.returncode:
            raise RemoteError(f"The plugin that counts instructions does not compile.{quoted(built.stderr)}")
        # A comma would end the path in QEMU's syntax, so it is relative to the folder in which QEMU runs.
        self.options = ("-plugin", f"./{plugin.name}", "-d", "plugin", "-D", self._log.name)

    def by_function(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for line in self._log.read_text().splitlines():
            count, _, function = line.partition(" ")
            counts[function] += int(count)
        return counts


def _host_compiler() -> list[str]:
    """Not `CC`, which names the compiler for the target."""
    if path := shutil.which("cc"):
        return [path]
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise RemoteError(f"Counting instructions needs `cc` on this machine, or {the_extra('cross')}")
