"""Draws speed-ups as bars from 1×, on a logarithmic scale so that a loss is as long as the same win."""

import itertools
import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, TOP = 860, 400, 800, 56
BAR, GAP, HEADING = 11, 6, 26
WIN, LOSS = "#2b6cb0", "#d9480f"


class Bar(NamedTuple):
    group: str
    model: str
    threads: int
    speedup: float


def as_svg(bars: Sequence[Bar]) -> str:
    octaves = [math.log2(bar.speedup) for bar in bars]
    low, high = math.floor(min(*octaves, -1)), math.ceil(max(*octaves, 1))
    thread_counts = sorted({bar.threads for bar in bars})

    def across(octave: float) -> float:
        return LEFT + (octave - low) / (high - low) * (RIGHT - LEFT)

    marks, y = [], TOP
    for group, members in itertools.groupby(bars, lambda bar: bar.group):
        marks.append(text(12, y + 16, group.upper(), 'font-weight="bold"'))
        y += HEADING
        by_model: dict[str, list[Bar]] = {}
        for bar in members:
            by_model.setdefault(bar.model, []).append(bar)
        for model, own in by_model.items():
            marks.append(text(24, y + BAR * len(own) / 2 + 4, model))
            for bar in own:
                shade = 1 / (1 + thread_counts.index(bar.threads))
                marks.append(drawn(bar, across(0), across(math.log2(bar.speedup)), y, shade))
                y += BAR
            y += GAP

    counts = " and ".join(map(str, thread_counts))
    frame = [text(12, 22, f"togi's speed against the fastest peer. Threads, from dark to light: {counts}")]
    for octave in range(low, high + 1):
        x, colour = across(octave), "#ddd" if octave else "#000"
        frame.append(f'<path d="M{x:.1f} {TOP}V{y}" stroke="{colour}"/>')
        frame.append(text(x, TOP - 6, f"{2**octave:g}×", 'text-anchor="middle"'))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 10}" font-family="sans-serif" '
        'font-size="13"><rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([opening, *frame, *marks, "</svg>\n"])


def drawn(bar: Bar, start: float, end: float, y: float, shade: float) -> str:
    colour, anchor, offset = (WIN, "start", 4) if bar.speedup >= 1 else (LOSS, "end", -4)
    box = f'x="{min(start, end):.1f}" y="{y}" width="{abs(end - start):.1f}" height="{BAR - 1}"'
    style = f'font-size="10" text-anchor="{anchor}" fill="{colour}"'
    label = text(end + offset, y + BAR - 2, f"{bar.speedup:.2f}", style)
    return f'<rect {box} fill="{colour}" opacity="{shade:.2f}"/>{label}'


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words, quote=False)}</text>'
