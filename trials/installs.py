"""Installs togi into clean environments, and runs the release tests against each installed copy.

    python trials/installs.py python3.11 python3.15 --extras cross,tune

Each Python gets the wheel with no extra, and the git URL of the last commit with the extras. Dependencies are
the newest that pip finds, as a user's are, or with --oldest the oldest that pyproject.toml allows.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
TESTS = ["tests/release"]


def oldest_dependencies() -> list[str]:
    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    return [re.sub(">=([^,]+).*", r"==\1", requirement) for requirement in needed]


def passes(python: str, requirements: list[str]) -> bool:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        programs = Path(folder, "Scripts" if sys.platform == "win32" else "bin")
        steps = [
            [python, "-m", "venv", "--upgrade-deps", folder],  # An old pip takes no git+file URL.
            [programs / "pip", "install", "--quiet", *requirements],
            [programs / "togi", "--version"],
            [programs / "togi", "bench", "--seconds", "0"],
            [programs / "pip", "install", "--quiet", "pytest", "hypothesis"],
            [programs / "pytest", "-q", "-p", "no:cacheprovider", *TESTS],
        ]
        return all(subprocess.run(step, cwd=CHECKOUT, env=environment).returncode == 0 for step in steps)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--extras", default="cluster,cross,gpu,hub,peers,tune")
    parser.add_argument("--oldest", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "build", "--outdir", folder, CHECKOUT], check=True)
        wheel = str(next(Path(folder).glob("*.whl")))
        ways = {"the wheel": [wheel], "the git URL": [f"togi[{options.extras}] @ git+{CHECKOUT.as_uri()}"]}
        if options.oldest:
            ways = {"the oldest dependencies": [wheel, *oldest_dependencies()]}
        results = {(python, way): passes(python, ways[way]) for python in options.pythons for way in ways}
    for (python, way), passed in results.items():
        print(f"{python}, {way}: {'passed' if passed else 'FAILED'}")
    return not all(results.values())


if __name__ == "__main__":
    sys.exit(main())
