"""A model compiled for one CPU. A library holds one variant or several."""

import logging
from dataclasses import dataclass, replace
from functools import partial

from togi import codegen
from togi.codegen.llvm.module import module_text
from togi.compiler import suited_target
from togi.export.objects import ObjectFile, code_object
from togi.plan import Choices, Embedding, make_plan
from togi.runtime import abi
from togi.runtime.artifact import KernelInfo
from togi.schedule import tuned_schedule
from togi.specs import Array
from togi.targets import Target
from togi.tensor import CFunction, Program

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Variant:
    target: Target
    embedding: Embedding
    code: ObjectFile
    blocks: tuple[Array, ...]
    """Of weights, in the order of the table through which the code finds them."""
    kernels: tuple[KernelInfo, ...]
    run: str
    serve: str | None
    """The symbols of the entry points that `runtime.abi` describes."""
    parallel: bool
    """Whether any kernel is worth sharing between threads."""
    imports: tuple[CFunction, ...]


def compile_variant(
    program: Program, target: Target, prefix: str, number: int, ram_limit: int | None, choices: Choices
) -> Variant:
    _log.info("Compiling for %s", target.name)
    target = suited_target(program, target)
    plan = make_plan(program, target, embedded=True, ram_limit=ram_limit, choices=choices)
    assert plan.embedding is not None
    module = codegen.Module(plan, target, partial(tuned_schedule, choices))
    symbols = {abi.RUN: f"{prefix}_variant{number}_run", abi.SERVE: f"{prefix}_variant{number}_serve"}
    functions = (replace(f, name=symbols[f.name]) if f.exported else f for f in module.functions)
    return Variant(
        target,
        plan.embedding,
        code_object(f"variant{number}.o", module_text(functions, target), target),
        module.weights()[1],
        tuple(module.kernels),
        symbols[abi.RUN],
        symbols[abi.SERVE] if target.atomics else None,
        target.atomics and any(kernel.needs_workers for kernel in module.kernels),
        tuple(module.imports),
    )
