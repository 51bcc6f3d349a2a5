"""The roofline: what a machine was measured to do, and the least time that this allows a kernel."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

from togi import host
from togi.analyze.profile import Bandwidth, Machine
from togi.codegen.peak import Probe, peak_probes, reading_probes, run_probes
from togi.targets import Target

_BEYOND_CACHES_BYTES = 64 << 20
_LARGEST_OUTER_CACHE_BYTES = 8 << 20
_FILL = 2
"""A working set is a cache's size over this, so that it surely fits."""


class Survey:
    """The probes to run on a machine, here or elsewhere."""

    def __init__(self, target: Target) -> None:
        self._target, core = target, target.core
        outer = min(4 * core.l2_bytes, _LARGEST_OUTER_CACHE_BYTES)
        sizes = sorted({core.l1_bytes // _FILL, core.l2_bytes // _FILL, outer, _BEYOND_CACHES_BYTES})
        self._peaks, self._readings = peak_probes(target), reading_probes(target, sizes)

    @property
    def probes(self) -> list[Probe]:
        return [*self._peaks.values(), *self._readings]

    def machine(self, rates: Sequence[float], name: str, cores: int, address: str | None = None) -> Machine:
        """`rates` are the work a second of each of `probes`."""
        readings = zip(self._readings, rates[len(self._peaks) :], strict=True)
        bandwidths = tuple(Bandwidth(probe.memory_bytes, rate) for probe, rate in readings)
        peaks = dict(zip(self._peaks, rates, strict=False))
        return Machine(name, self._target.name, cores, peaks, bandwidths, address)


@cache
def this_machine(target: Target) -> Machine:
    """Measured once, so that profiles that are compared have the same roofs."""
    survey = Survey(target)
    return survey.machine(run_probes(survey.probes, target), host.cpu_name(), host.usable_cores())


def bandwidth_for(machine: Machine, working_set_bytes: float) -> float:
    """That of the nearest level that can hold so much."""
    fitting = (level for level in machine.bandwidths if working_set_bytes <= _FILL * level.working_set_bytes)
    return next(fitting, machine.bandwidths[-1]).bytes_per_second


def roof(
    machine: Machine, arithmetic: str, operations: int, own_bytes: int, weight_bytes: int, footprint: int
) -> tuple[float, Literal["compute", "memory"]]:
    """For one call. Activations were written just before, but weights were last read a `footprint` ago."""
    computing = operations / machine.peaks[arithmetic]
    moving = own_bytes / bandwidth_for(machine, own_bytes) + weight_bytes / bandwidth_for(machine, footprint)
    return (computing, "compute") if computing >= moving else (moving, "memory")
