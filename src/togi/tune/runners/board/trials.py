"""Sends built candidates to the board in batches, and judges what `sources/trials.c` finds."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from togi.export.c_text import string_literal
from togi.specs import Array
from togi.tune.rig import Rig
from togi.tune.runners.board.driver import SOURCES, Driver, Findings, array_of, initializer
from togi.tune.runners.board.workshop import Contestant
from togi.tune.runners.interface import Outcome
from togi.tune.runners.local import time_limit
from togi.tune.tasks import example

# Of a batch's files. A board's temporary folder is often in RAM, of which a small one has 256 MB.
_MOST_BYTES = 32 << 20
_OFFSET_BYTES = 8


class Pairing(NamedTuple):
    """Those of one task share their rig and their default."""

    rig: Rig
    default: Contestant
    candidate: Contestant


def run_trials(driver: Driver, pairings: Iterable[Pairing]) -> Iterator[Outcome]:
    for batch in _batches(pairings):
        yield from _Batch(batch).run(driver)


def _batches(pairings: Iterable[Pairing]) -> Iterator[list[Pairing]]:
    """A pairing that is too large for any batch goes alone."""
    batch: list[Pairing] = []
    for pairing in pairings:
        if batch and _Batch([*batch, pairing]).file_bytes > _MOST_BYTES:
            yield batch
            batch = []
        batch.append(pairing)
    if batch:
        yield batch


class _Batch:
    def __init__(self, pairings: Sequence[Pairing]) -> None:
        self._pairings = pairings
        self._fields: dict[Rig, list[Contestant]] = {}
        for rig, default, candidate in pairings:
            self._fields.setdefault(rig, [default]).append(candidate)
        contestants = [contestant for field in self._fields.values() for contestant in field]
        self._names = {contestant: str(number) for number, contestant in enumerate(contestants)}
        self._arenas = {rig: f"arena{number}" for number, rig in enumerate(self._fields)}
        # Many schedules pack their weights alike.
        self._weights = {contestant.weights: f"weights{name}" for contestant, name in self._names.items()}

    @property
    def file_bytes(self) -> int:
        """If every contestant's output comes back."""
        arenas = sum(rig.arena_bytes for rig in self._fields)
        patches = sum(example(rig.task.nest.output.bytes) * len(field) for rig, field in self._fields.items())
        return arenas + patches + sum(map(len, self._weights))

    def run(self, driver: Driver) -> list[Outcome]:
        sent = {file: rig.arena.tobytes() for rig, file in self._arenas.items()}
        sent |= {file: weights for weights, file in self._weights.items()}
        fetched = [kind + name for name in self._names.values() for kind in ("patch", "ratios")]
        objects = (contestant.code for contestant in self._names)
        findings = driver.run(SOURCES / "trials.c", self._description(), objects, sent, fetched)
        return [self._outcome(pairing, findings) for pairing in self._pairings]

    def _description(self) -> Iterator[str]:
        yield from (f"entry_point {contestant.entry};" for contestant in self._names)
        yield f"const struct task tasks[] = {{{', '.join(map(self._task, self._fields))}}};"
        yield f"const int task_count = {len(self._fields)};"

    def _task(self, rig: Rig) -> str:
        return initializer(
            arena=string_literal(self._arenas[rig]),
            arena_bytes=rig.arena_bytes,
            cold=int(rig.task.cold),
            most_seconds=math.ceil(time_limit(rig.task)),
            count=len(self._fields[rig]),
            contestants=array_of("contestant", map(self._contestant, self._fields[rig])),
        )

    def _contestant(self, contestant: Contestant) -> str:
        name = self._names[contestant]
        return initializer(
            name=string_literal(name),
            entry=contestant.entry,
            weights=string_literal(self._weights[contestant.weights]),
            weight_bytes=len(contestant.weights),
            patch=string_literal(f"patch{name}"),
            ratios=string_literal(f"ratios{name}"),
        )

    def _outcome(self, pairing: Pairing, findings: Findings) -> Outcome:
        rig, default, candidate = pairing.rig, self._names[pairing.default], self._names[pairing.candidate]
        if default in findings.deaths:
            return Outcome(None, f"as the default was run, {findings.deaths[default]}")
        if candidate in findings.deaths:
            return Outcome(None, findings.deaths[candidate])
        if patch := findings.files[f"patch{candidate}"]:
            expected = _patched(rig.arena, findings.files[f"patch{default}"])
            if fault := rig.fault_in(_patched(expected, patch), expected):
                return Outcome(None, fault)
        return Outcome(
            statistics.median_low(np.frombuffer(findings.files[f"ratios{candidate}"], "<f8").tolist())
        )


def _patched(arena: Array, patch: bytes) -> Array:
    start, changed = int.from_bytes(patch[:_OFFSET_BYTES], "little"), patch[_OFFSET_BYTES:]
    result = arena.copy()
    result[start : start + len(changed)] = np.frombuffer(changed, np.uint8)
    return result
