"""Profiles with known figures, for testing what shows them."""

from dataclasses import replace

from togi.analyze.profile import (
    Bandwidth,
    Buffer,
    Edge,
    Event,
    Finding,
    Kernel,
    Machine,
    Node,
    Profile,
    Projection,
    Tensor,
)

MS = 1e-3
MACHINE = Machine(
    "A CPU", "x86-64-v3", 2, {"float32": 80e9}, (Bandwidth(2**14, 100e9), Bandwidth(2**26, 10e9))
)


def bare(kernels=(), edges=(), **fields):
    """Only what a profile must have."""
    total = sum(kernel.seconds for kernel in kernels)
    least = Profile("net", total, 1, MACHINE, tuple(kernels), tuple(edges), (), 0, (), (), (), (), (), 0, {})
    return replace(least, **fields)


def diamond(text=""):
    """`stem` feeds `slow` and `quick`, which run side by side, and `join`. `text` ends every string."""

    def kernel(name, milliseconds, operator, **fields):
        return Kernel(
            name + text,
            milliseconds * MS,
            busy_seconds=milliseconds * MS,
            serial_seconds=milliseconds * MS,
            nodes=(Node(f"net/{name}_source{text}", operator + text),),
            outputs=(Tensor(f"{name}_out{text}", "float32", (1, 8, 14, 14), "channels last" + text),),
            operations=10**7,
            bytes_moved=10**6,
            roofline_seconds=0.125 * MS,
            bound="compute",
            **fields,
        )

    kernels = (
        kernel("stem", 2, "Conv"),
        kernel(
            "slow",
            5,
            "Conv",
            schedule="vector(i2)" + text,
            instruction_set="AVX2" + text,
            functions=("f" + text,),
        ),
        kernel("quick", 0.5, "MaxPool", device="opencl" + text, reason="It was asked for" + text, group=text),
        kernel("join", 3, "Concat"),
    )
    stem, slow, _, join = (each.name for each in kernels)
    spans = [(0, 0, 0, 2), (1, 0, 2, 7), (2, 1, 2, 2.5), (3, 0, 7, 10)]
    return bare(
        kernels,
        [Edge(0, 1, bytes=4096), Edge(0, 2), Edge(1, 3), Edge(2, 3), Edge(0, 3, "memory")],
        name="diamond" + text,
        total_seconds=10 * MS,
        threads=2,
        machine=replace(MACHINE, name=MACHINE.name + text),
        critical_path=(stem, slow, join),
        critical_seconds=10 * MS,
        findings=(
            Finding(
                "roofline",
                "Far under" + text,
                "It is slow." + text,
                "Run `togi tune`." + text,
                4 * MS,
                (slow,),
            ),
            Finding("serial", "One thread works", "The other waits.", "Use a batch.", 2 * MS, (stem, join)),
        ),
        projections=(
            Projection(1, 10.5 * MS, 1, 10.5 * MS),
            Projection(2, 10 * MS, 1.05),
            Projection(64, 7 * MS, 1.5),
        ),
        assumptions=("Cores share nothing." + text,),
        events=tuple(Event(n, thread, start * MS, end * MS) for n, thread, start, end in spans),
        buffers=(
            Buffer("stem_out" + text, 0, 4096, 0, 7 * MS, 0, (1, 2)),
            Buffer("slow_out", 4096, 2048, 2 * MS, 10 * MS, 1, (3,)),
        ),
        arena_bytes=8192,
        assembly={"f" + text: "vfmadd231ps ymm0, ymm1, ymm2" + text},
        notes=("A note." + text,),
    )


def pipeline(items=8):
    """A flow in which `detect` works on one item while `decode` works on the next."""
    kernels = [
        Kernel("decode", items * MS, kind="host", calls=items),
        Kernel("detect", items * MS, kind="model", calls=items),
    ]
    events = [
        Event(n, n, (item + n) * MS, (item + n + 1) * MS, item) for item in range(items) for n in (0, 1)
    ]
    total = (items + 1) * MS
    return bare(
        kernels,
        [Edge(0, 1)],
        subject="flow",
        items=items,
        threads=2,
        total_seconds=total,
        events=tuple(events),
    )
