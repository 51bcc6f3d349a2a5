"""Latency against time spent, for a terminal and as a picture."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from togi.bench.report import milliseconds
from togi.errors import InputError
from togi.host import write_atomically
from togi.tune.tuner import Point

_ROWS, _COLUMNS = 8, 60
_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 720, 400, 70, 50, 690, 350
_TICKS = 4
_GRID, _ESTIMATE, _CONFIRMED = "#dddddd", "#4477aa", "#cc3311"


class _Line(NamedTuple):
    points: list[tuple[float, float]]
    colour: str
    width: int = 1


class _Label(NamedTuple):
    x: float
    y: float
    text: str
    colour: str = "black"


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png"):
        raise InputError(f"--plot takes the name of a .svg or a .png file, not '{path}'.")
    if not path.parent.is_dir():
        raise InputError(f"'{path}' cannot be written: its folder does not exist.")


def as_text(curve: Sequence[Point]) -> str:
    low, high, end = _limits(curve)
    cells = [[" "] * _COLUMNS for _ in range(_ROWS)]
    for point in sorted(curve, key=lambda point: point.confirmed):
        row = round((high - point.latency) / (high - low) * (_ROWS - 1))
        cells[row][round(point.elapsed / end * (_COLUMNS - 1))] = "#" if point.confirmed else "."
    labels = [f"{milliseconds(high)} ms", *[""] * (_ROWS - 2), f"{milliseconds(low)} ms"]
    lines = [f"{label:>10} |{''.join(row)}".rstrip() for label, row in zip(labels, cells, strict=True)]
    legend = "# confirmed   . estimated".center(_COLUMNS - 12)
    return "\n".join([*lines, f"{'':>10} +{'-' * _COLUMNS}", f"{'':>10}  0 s{legend}{_seconds(end):>9}"])


def save_plot(curve: Sequence[Point], path: Path) -> None:
    marks = list(_marks(curve))
    with write_atomically(path) as file:
        file.write(_svg(marks) if path.suffix.lower() == ".svg" else _png(marks))


def _seconds(elapsed: float) -> str:
    return f"{elapsed:.{int(0 < elapsed < 10)}f} s"


def _limits(curve: Sequence[Point]) -> tuple[float, float, float]:
    """The range is at least 5%, so that noise does not look like progress."""
    latencies = [point.latency for point in curve]
    return min(*latencies, 0.95 * max(latencies)), max(latencies), curve[-1].elapsed


def _marks(curve: Sequence[Point]) -> Iterator[_Line | _Label]:
    low, high, end = _limits(curve)

    def place(elapsed: float, latency: float) -> tuple[float, float]:
        across, down = elapsed / end, (high - latency) / (high - low)
        return _LEFT + across * (_RIGHT - _LEFT), _TOP + down * (_BOTTOM - _TOP)

    for tick in range(_TICKS + 1):
        elapsed, latency = end * tick / _TICKS, low + (high - low) * tick / _TICKS
        x, y = place(elapsed, latency)
        yield _Line([(_LEFT, y), (_RIGHT, y)], _GRID)
        yield _Line([(x, _TOP), (x, _BOTTOM)], _GRID)
        yield _Label(_LEFT / 2, y, milliseconds(latency))
        yield _Label(x, _BOTTOM + 18, _seconds(elapsed))
    yield _Label(200, 20, "Latency on one thread, in ms, against time spent")
    yield _Label(480, 20, "estimated", _ESTIMATE)
    yield _Label(600, 20, "confirmed", _CONFIRMED)
    yield _Line([place(*point[:2]) for point in curve], _ESTIMATE, 2)
    for x, y in (place(*point[:2]) for point in curve if point.confirmed):
        yield _Line([(x - 4, y), (x + 4, y)], _CONFIRMED, 8)


def _svg(marks: Sequence[_Line | _Label]) -> bytes:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" '
        'font-size="13" text-anchor="middle"><rect width="100%" height="100%" fill="white"/>'
    ]
    for mark in marks:
        if isinstance(mark, _Line):
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in mark.points)
            stroke = f'stroke="{mark.colour}" stroke-width="{mark.width}"'
            parts.append(f'<polyline points="{points}" fill="none" {stroke}/>')
        else:
            parts.append(
                f'<text x="{mark.x:.1f}" y="{mark.y + 4:.1f}" fill="{mark.colour}">{mark.text}</text>'
            )
    return "\n".join([*parts, "</svg>\n"]).encode()


def _png(marks: Sequence[_Line | _Label]) -> bytes:
    picture, file = Image.new("RGB", (_WIDTH, _HEIGHT), "white"), io.BytesIO()
    pen = ImageDraw.Draw(picture)
    for mark in marks:
        if isinstance(mark, _Line):
            pen.line(mark.points, mark.colour, mark.width)
        else:
            pen.text((mark.x, mark.y), mark.text, mark.colour, anchor="mm", font_size=13)
    picture.save(file, "PNG")
    return file.getvalue()
