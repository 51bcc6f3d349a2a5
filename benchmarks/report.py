"""Regenerates docs/performance.md: runs each command on the page, puts its output after it, draws the chart.

python benchmarks/report.py
python benchmarks/report.py race.py threads.py    # only the commands that hold one of these
"""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import chart

from togi.host import write_atomically

ROOT = Path(__file__).resolve().parents[1]
MEASUREMENT = re.compile(
    r"```sh\npython (?P<command>[^\n]+)\n```\n\n<!-- output -->\n(?P<output>.*?)<!-- end -->", re.DOTALL
)
CHARTED = re.compile(r"race\.py --set (?P<set>\w+)$")


def refresh(page: Path, wanted: Sequence[str]) -> list[str]:
    """Returns the commands that failed. The page is saved after each, so an interruption loses one."""
    failed = []
    for command in [found["command"] for found in MEASUREMENT.finditer(page.read_text("utf-8"))]:
        if wanted and not any(part in command for part in wanted):
            continue
        print(command, file=sys.stderr)
        run = subprocess.run(
            [sys.executable, *shlex.split(command)], cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8"
        )
        # A benchmark that misses its bound fails and still prints its figures, which belong on the page.
        if run.stdout.strip():
            save(page, with_output(page.read_text("utf-8"), command, run.stdout))
        if run.returncode:
            failed.append(command)
    return failed


def with_output(text: str, command: str, output: str) -> str:
    start, end = next(f.span("output") for f in MEASUREMENT.finditer(text) if f["command"] == command)
    return f"{text[:start]}\n{output.strip()}\n\n{text[end:]}"


def bars_in(text: str) -> Iterator[chart.Bar]:
    for measurement in MEASUREMENT.finditer(text):
        if race := CHARTED.search(measurement["command"]):
            for row in first_table(measurement["output"]):
                if row["Speed-up"] != "-":
                    speedup = float(row["Speed-up"].removesuffix("×"))
                    yield chart.Bar(race["set"], row["Model"], int(row["Threads"]), speedup)


def first_table(markdown: str) -> list[dict[str, str]]:
    table = re.search(r"(^\|.*\n)+", markdown, re.MULTILINE)
    if not table:
        return []
    headings, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table[0].splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def save(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="of the commands to run; default: all")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    options = parser.parse_args()
    failed = refresh(options.page, options.parts)
    if bars := list(bars_in(options.page.read_text("utf-8"))):
        save(options.page.with_suffix(".svg"), chart.as_svg(bars))
    if failed:
        sys.exit(f"These failed or missed their bounds: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
