"""Runs togi's tests on a Windows CPython under Wine.

    python trials/wine.py FOLDER [PYTEST ARGUMENTS]

It needs Wine and micromamba. The first run fills FOLDER with conda-forge's Python and the wheels for it.
"""

import argparse
import os
import subprocess
import sys
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON = "3.11"  # Later ones ask WMI about the system, through a function that Wine 8 lacks.
# Wine 8 lacks crealf, which later NumPys call, and a library that pydantic needs for later Typers.
OLDER = ["numpy<2", "typer<0.20"]
# pip reads a requirement's conditions by the system that it runs on, so it would leave colorama out.
FOR_TESTS = ["pytest", "hypothesis", "colorama", "ai-edge-litert", "onnxruntime", "lightgbm", "ziglang"]
TESTS = ["tests/release"]


def install_python(prefix: Path) -> None:
    channel = ["--channel", "conda-forge", "--override-channels"]
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--platform", "win-64"]
    subprocess.run([*command, *channel, f"python={PYTHON}"], check=True)
    # It would hide Wine's own C library, and calls functions of Windows that Wine may lack.
    (prefix / "ucrtbase.dll").unlink(missing_ok=True)


def install_wheels(site: Path) -> None:
    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    platform = ["--platform", "win_amd64", "--python-version", PYTHON, "--only-binary", ":all:"]
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", site]
    subprocess.run([*command, *platform, *needed, *OLDER, *FOR_TESTS], check=True)


def as_windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def run_python(folder: Path, arguments: list[str]) -> int:
    environment = os.environ | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",  # or Wine offers to download them
        "WINEPATH": as_windows_path(folder / "python" / "Library" / "bin"),
        "PYTHONPATH": ";".join(map(as_windows_path, [CHECKOUT / "src", folder / "site"])),
    }
    if not (folder / "prefix").exists():
        subprocess.run(["wine", "winecfg", "/v", "win10"], env=environment, check=True)
    command = ["wine", folder / "python" / "python.exe", *arguments]
    # Python cannot start under Wine unless its streams are pipes or a terminal.
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=CHECKOUT, env=environment, **streams) as process:
        while printed := process.stdout.read1():
            os.write(sys.stdout.fileno(), printed)
    return process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    options, for_pytest = parser.parse_known_args()
    folder = options.folder.resolve()
    if not (folder / "python").exists():
        install_python(folder / "python")
    if not (folder / "site").exists():
        install_wheels(folder / "site")
    return run_python(folder, ["-m", "pytest", "-q", "-p", "no:cacheprovider", *(for_pytest or TESTS)])


if __name__ == "__main__":
    sys.exit(main())
