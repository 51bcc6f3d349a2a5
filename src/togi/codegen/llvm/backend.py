"""Runs LLVM."""

from functools import cache

import llvmlite.binding as llvm

from togi.codegen.families import family_of
from togi.targets import Target


def compile_object(text: str, target: Target) -> bytes:
    machine = _machine(target)
    return machine.emit_object(_optimized(text, machine))


def compile_assembly(text: str, target: Target) -> str:
    machine = _machine(target)
    return machine.emit_assembly(_optimized(text, machine))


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


def _optimized(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Vectors, unrolling and hoisting are explicit, so it is enough to put variables into registers."""
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
