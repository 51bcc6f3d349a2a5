"""`togi targets`"""

import textwrap
from typing import Annotated, Any

import typer

from togi import host
from togi.cli.options import JsonOption
from togi.cli.terminal import show, show_json, show_table
from togi.errors import TargetError
from togi.targets import TARGET_NAMES, Target, resolve_target, resolve_targets
from togi.targets.spelling.catalogue import NAMES

_WIDTH = 100
_OTHER_SPELLINGS = """\
--target also takes compilers' flags (-msse4.2, /arch:AVX, '-mcpu=cortex-m4 -mfloat-abi=softfp'),
RISC-V ISA strings, triples, a suffix -linux, -windows, -macos or -none, a saved /proc/cpuinfo,
and these names:"""


def targets(
    target: Annotated[
        str | None,
        typer.Option("--target", help="Show how this is understood.", show_default=False),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the CPUs that togi compiles for, and describe this machine."""
    machine = _machine()
    listed = map(resolve_target, TARGET_NAMES[1:]) if target is None else resolve_targets(target)
    described = list(map(_facts, listed))
    if as_json:
        show_json({"machine": machine, "targets": described} | ({"names": NAMES} if target is None else {}))
        return
    if target is None:
        _show_machine(machine)
    show_table(("Target", "Triple", "Lanes", "Runs here", "Features"), map(_row, described), ("Lanes",))
    if target is None:
        show(f"\n{_OTHER_SPELLINGS}\n")
        names = ", ".join(sorted(set(NAMES) - set(TARGET_NAMES)))
        show(textwrap.fill(names, _WIDTH, break_on_hyphens=False))


def _machine() -> dict[str, Any]:
    try:
        native = _facts(resolve_target("native"))
    except TargetError:
        native = None
    return {
        "cpu": host.cpu_name(),
        "architecture": host.architecture(),
        "system": host.system(),
        "cores": host.usable_cores(),
        "cache_bytes": host.cache_sizes(),
        "features": sorted(host.cpu_features()),
        "native": native,
    }


def _facts(target: Target) -> dict[str, Any]:
    here = (target.architecture, target.system) == (host.architecture(), host.system())
    return {
        "name": target.name,
        "triple": target.triple,
        "abi": target.abi or None,
        "features": sorted(target.features),
        "lanes": target.for_floats().lanes,
        "has_fpu": target.has_fpu,
        "threads": target.atomics,
        "rounding": target.default_rounding,
        "runs_here": here and target.features <= host.cpu_features(),
    }


def _row(facts: dict[str, Any]) -> tuple[str, ...]:
    triple = f"{facts['triple']} ({facts['abi']})" if facts["abi"] else facts["triple"]
    runs = "yes" if facts["runs_here"] else "no"
    return facts["name"], triple, str(facts["lanes"]), runs, " ".join(facts["features"])


def _show_machine(machine: dict[str, Any]) -> None:
    first, second = (size >> 10 for size in machine["cache_bytes"])
    native = machine["native"]
    show(f"This machine  {machine['cpu']} ({machine['architecture']}, {machine['system']})")
    show(f"Cores         {machine['cores']} usable, with caches of {first} and {second} KiB")
    show(f"native        {' '.join(native['features']) if native else 'not available: use `togi export`'}\n")
