"""What `togi profile` shows in the terminal."""

import textwrap
from collections.abc import Sequence

from togi.analyze.pairing import pair_kernels
from togi.analyze.profile import Kernel, Profile
from togi.analyze.units import counted, duration
from togi.cli.terminal import notice, printable, shortened, show, show_table

_MOST_FINDINGS = 5
_CORES_SHOWN = (2, 4, 8, 16, 32, 64)
_TEXT_WIDTH = 100
_NODES_WIDTH = 44


def show_summary(profile: Profile, top: int) -> None:
    _show_heading(profile)
    critical = set(profile.critical_path)
    busy = sum(kernel.busy_seconds for kernel in profile.kernels) or 1
    rows = [
        [
            "*" * (kernel.name in critical),
            kernel.name,
            duration(kernel.seconds),
            f"{kernel.busy_seconds / busy:.1%}",
            str(kernel.calls),
            f"{kernel.concurrency:.1f}",
            _of_roof(kernel),
            shortened(", ".join(node.name for node in kernel.nodes), _NODES_WIDTH),
        ]
        for kernel in sorted(profile.kernels, key=lambda kernel: -kernel.seconds)[:top]
    ]
    if rows:
        numeric = ["Time", "Of work", "Calls", "Threads", "Of roof"]
        show()
        show_table(["", "Node" if profile.subject == "flow" else "Kernel", *numeric, "From"], rows, numeric)
        show(f"* on the critical path; {len(rows)} of {len(profile.kernels)} shown")
    _show_devices(profile, top)
    _show_findings(profile, "Findings")
    _show_notes(profile)


def show_comparison(first: Profile, second: Profile, top: int) -> None:
    for letter, profile in ("A", first), ("B", second):
        _show_heading(profile, letter)
        show()
    if first.total_seconds:
        show(f"B takes {second.total_seconds / first.total_seconds:.2f} times as long as A.")
    sides = [
        ([first.kernels[n] for n in pair.first], [second.kernels[n] for n in pair.second])
        for pair in pair_kernels(first, second)
    ]
    sides.sort(key=lambda side: -abs(_seconds(side[1]) - _seconds(side[0])))
    rows = [
        [_names(a), _names(b), *(duration(_seconds(x)) if x else "" for x in (a, b)), _change(a, b)]
        for a, b in sides[:top]
    ]
    if rows:
        numeric = ["Time in A", "Time in B", "Change"]
        show()
        show_table(["In A", "In B", *numeric], rows, numeric)
    for letter, profile in ("A", first), ("B", second):
        _show_findings(profile, f"Findings in {letter}")
        _show_notes(profile)


def _show_heading(profile: Profile, letter: str = "") -> None:
    machine, total = profile.machine, profile.total_seconds
    where = f"{machine.name} at {machine.address}" if machine.address else machine.name
    peaks = ", ".join(f"{peak / 1e9:.0f} Gop/s {arithmetic}" for arithmetic, peak in machine.peaks.items())
    reads = " / ".join(f"{level.bytes_per_second / 1e9:.0f}" for level in machine.bandwidths)
    frames = f" for {counted(profile.items, 'frame')}" * (profile.subject == "flow")
    path = counted(len(profile.critical_path), "node" if frames else "kernel")
    speedups = (f"{p.speedup:.1f}× on {p.cores}" for p in profile.projections if p.cores in _CORES_SHOWN)
    lines = {
        letter or profile.subject.title(): profile.name,
        "CPU": f"{where}; target {machine.target}, threads {profile.threads}",
        "One core": f"{peaks}; reads {reads} GB/s, from the nearest cache to memory",
        "Time": f"{duration(total)}{frames}, typical of {counted(profile.runs, 'run')}",
        "Critical": f"{duration(profile.critical_seconds)} through {path}" + " for one frame" * bool(frames),
        "Projected": f"{', '.join(speedups)} cores",
    }
    for label, text in lines.items():
        show(f"{label:<10} {printable(text)}")


def _show_devices(profile: Profile, top: int) -> None:
    """Of a model with delegates."""
    if not any(k.kind == "delegate" or (k.reason and k.kind != "host") for k in profile.kernels):
        return
    kernels = sorted(profile.kernels, key=lambda kernel: -kernel.seconds)[:top]
    show()
    show_table(["Kernel", "Device", "Why on the CPU"], [[k.name, k.device, k.reason or ""] for k in kernels])


def _show_findings(profile: Profile, heading: str) -> None:
    show(f"\n{heading}{'' if profile.findings else ': none that costs 1% of the time'}")
    for number, finding in enumerate(profile.findings[:_MOST_FINDINGS], 1):
        share = finding.seconds_lost / (profile.total_seconds or 1)
        show(f"{number}. {printable(finding.title)}: {duration(finding.seconds_lost)} lost, or {share:.0%}")
        for text in (finding.detail, f"Next: {finding.next_step}"):
            lines = textwrap.wrap(
                printable(text), _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False
            )
            show("\n".join(f"   {line}" for line in lines))
    if (rest := len(profile.findings) - _MOST_FINDINGS) > 0:
        show(f"The report and the JSON have {rest} more.")


def _show_notes(profile: Profile) -> None:
    for note in profile.notes:
        notice(printable(note))


def _of_roof(kernel: Kernel) -> str:
    if kernel.roofline_seconds is None or not kernel.serial_seconds:
        return ""
    return f"{kernel.roofline_seconds / kernel.serial_seconds:.0%}"


def _seconds(kernels: Sequence[Kernel]) -> float:
    return sum(kernel.seconds for kernel in kernels)


def _names(kernels: Sequence[Kernel]) -> str:
    costliest = max(kernels, key=lambda kernel: kernel.seconds).name if kernels else ""
    return costliest + f" and {len(kernels) - 1} more" * (len(kernels) > 1)


def _change(first: Sequence[Kernel], second: Sequence[Kernel]) -> str:
    change = _seconds(second) - _seconds(first)
    return f"{'-' if change < 0 else '+'}{duration(abs(change))}"
