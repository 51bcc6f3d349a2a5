"""Compiles C and links for a target: with the user's `CC`, or else with the zig of the `cross` extra."""

import importlib.util
import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from togi.errors import TargetError
from togi.extras import the_extra
from togi.targets import Target

_SECONDS_BETWEEN_NOTICES = 10
_MOST_LINES_OF_COMPLAINT = 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Toolchain:
    target: Target
    command: tuple[str, ...]
    """A C compiler's driver, with the flags that choose the target."""
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    is_zig: bool = False

    def link(self, files: Sequence[Path], output: Path, flags: Sequence[str] = ()) -> None:
        """`files` are C sources, objects and archives. `flags` follow them, so they may name libraries."""
        arguments = [*self.compile_flags, *map(str, files), *flags, *self.link_flags, "-o", str(output)]
        _log.info("Linking for %s", self.target.triple)
        self._run([*self.command, "-O2", *arguments])

    def _run(self, command: Sequence[str]) -> None:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise TargetError(f"The C compiler '{command[0]}' cannot be run: {error.strerror}.") from None
        with process:
            try:
                printed = self._wait(process)
            finally:
                process.kill()
        if process.returncode:
            lines = printed.decode(errors="replace").splitlines()[-_MOST_LINES_OF_COMPLAINT:]
            advice = [] if self.is_zig else ["Set CC to a compiler for that target, or unset it to use zig."]
            heading = f"{shlex.join(self.command)} could not link for {self.target.triple}:"
            raise TargetError("\n".join([heading, *lines, *advice]))

    def _wait(self, process: "subprocess.Popen[bytes]") -> bytes:
        reason = "zig builds a C library on its first use for a target" if self.is_zig else "CC is running"
        start = time.monotonic()
        while True:
            try:
                return process.communicate(timeout=_SECONDS_BETWEEN_NOTICES)[0]
            except subprocess.TimeoutExpired:
                _log.info("Still linking after %d s: %s", time.monotonic() - start, reason)


def find_toolchain(target: Target, libc: str = "musl") -> Toolchain:
    """zig may use all of `target`'s features, and links to `libc` on Linux: musl or gnu.

    The user's compiler gets `CFLAGS` and `LDFLAGS` alone, since they and `CC` say what it is for.
    """
    if command := _words("CC"):
        return Toolchain(target, command, _words("CPPFLAGS") + _words("CFLAGS"), _words("LDFLAGS"))
    if importlib.util.find_spec("ziglang") is None:
        raise TargetError(f"Linking needs a C compiler named in CC, or {the_extra('cross')}")
    zig = (sys.executable, "-m", "ziglang", "cc", "-target", _zig_triple(target, libc))
    return Toolchain(target, (*zig, f"-mcpu={_zig_cpu(target)}"), link_flags=("-s",), is_zig=True)


def _words(variable: str) -> tuple[str, ...]:
    text = os.environ.get(variable, "")
    try:
        # On Windows a backslash is part of a path, and escapes nothing.
        return tuple(shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text))
    except ValueError as error:
        raise TargetError(f"{variable} cannot be split into words: {error}.") from None


def _zig_triple(target: Target, libc: str) -> str:
    architecture = "thumb" if target.triple.startswith("thumb") else target.architecture
    convention = next((name for name in ("eabihf", "eabi") if target.triple.endswith(name)), "")
    system = {
        "linux": f"linux-{libc}{convention}",
        "windows": "windows-gnu",
        "macos": "macos.11.0",
        "none": f"freestanding-{convention or 'none'}",
    }
    return f"{architecture}-{system[target.system]}"


def _zig_cpu(target: Target) -> str:
    """zig has LLVM's names with underscores, and takes Arm's version as a feature."""
    version = target.triple.partition("-")[0].removeprefix("arm").removeprefix("thumb")
    names = [target.cpu, *([version] if target.architecture == "arm" else []), *sorted(target.features)]
    return "+".join(name.replace("-", "_").replace(".", "_") for name in names)
