"""Runs LLVM."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import llvmlite.binding as llvm

from togi.codegen.families import family_of
from togi.runtime.errands import run_errand
from togi.targets import Target

T = TypeVar("T")


def compile_object(text: str, target: Target) -> bytes:
    return run_errand(lambda: _compiled(text, target, llvm.TargetMachine.emit_object))


def compile_assembly(text: str, target: Target) -> str:
    return run_errand(lambda: _compiled(text, target, llvm.TargetMachine.emit_assembly))


@cache
def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = target.features | family_of(target).options(target)
    # The CPU is the baseline and features are added to it: a CPU's name implies features that it may lack.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=",".join(f"+{feature}" for feature in sorted(features)),
        opt=2,
        reloc="pic",
        codemodel="small",
        abiname=target.abi,
    )


def _compiled(text: str, target: Target, emit: Callable[[llvm.TargetMachine, llvm.ModuleRef], T]) -> T:
    """All of LLVM's objects are freed here, and none in a thread that a fork or an exit does not wait for."""
    machine = _machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        _optimize(module, machine)
        return emit(machine, module)


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """Vectors, unrolling and hoisting are explicit, so it is enough to put variables into registers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
