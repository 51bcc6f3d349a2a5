"""The pipeline from a model to an artifact, and a view of each of its stages."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import onnx_ir as ir

from togi import codegen, frontends, graph
from togi.codegen.llvm.backend import compile_assembly
from togi.codegen.llvm.module import module_text
from togi.codegen.loops.printer import format_function
from togi.errors import InputError
from togi.plan import Plan, make_plan
from togi.runtime.artifact import Artifact
from togi.schedule import default_schedule
from togi.specs import DType, Rounding, TensorSpec
from togi.targets import Target
from togi.tensor import Program
from togi.tensor.printer import format_tensors

Shapes = Mapping[str, tuple[int, ...]]
Progress = Callable[[str], None]


def compile_model(
    model: ir.Model,
    shapes: Shapes,
    target: Target,
    progress: Progress | None = None,
    rounding: Rounding = "fast",
) -> Artifact:
    """`shapes` gives the whole shape of every input."""
    if progress:
        progress("declaring operators")
    program, output_types = graph.declare_with_types(model, shapes, rounding)
    artifact = compile_program(program, target, progress=progress)

    inputs = zip(frontends.input_specs(model), artifact.inputs, strict=True)
    outputs = zip(frontends.output_specs(model), artifact.outputs, output_types, strict=True)
    return replace(
        artifact,
        inputs=tuple(_as_compiled(spec, found, spec.dtype) for spec, found in inputs),
        outputs=tuple(_as_compiled(spec, found, dtype) for spec, found, dtype in outputs),
    )


def _as_compiled(declared: TensorSpec, found: TensorSpec, dtype: DType) -> TensorSpec:
    return replace(declared, shape=found.shape, dtype=graph.interface_type(dtype))


def compile_program(
    program: Program,
    target: Target,
    scheduler: codegen.Scheduler = default_schedule,
    progress: Progress | None = None,
) -> Artifact:
    report = progress or (lambda _: None)
    report("planning kernels and memory")
    plan = make_plan(program, target)
    report(f"lowering {len(plan.kernels)} kernels")
    module = codegen.build_module(plan, target, scheduler)
    report("generating machine code")
    image = codegen.build_image(module.functions, target)
    report("packing weights")
    return Artifact(
        inputs=tuple(TensorSpec(tensor.name, tensor.shape, tensor.dtype) for tensor in program.inputs),
        outputs=tuple(TensorSpec(tensor.name, tensor.shape, tensor.dtype) for tensor in program.outputs),
        target=target.name,
        architecture=target.architecture,
        features=tuple(sorted(target.features)),
        code=image.code,
        symbols=image.symbols,
        weights=module.weights(),
        arena_bytes=plan.memory.arena_bytes,
        scratch_bytes=plan.memory.scratch_bytes,
        kernels=module.kernels,
        checks=tuple(check.message for check in program.checks),
    )


class _Stages:
    """Each stage's result, computed only when it is asked for."""

    def __init__(self, model: ir.Model, shapes: Shapes, target: Target, rounding: Rounding) -> None:
        self.model, self.shapes, self.target = model, shapes, target
        self.rounding: Rounding = rounding

    @cached_property
    def program(self) -> Program:
        return graph.declare_model(self.model, self.shapes, self.rounding)

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.program, self.target)

    @cached_property
    def module(self) -> codegen.Module:
        return codegen.build_module(self.plan, self.target, default_schedule)

    @cached_property
    def llvm(self) -> str:
        return module_text(self.module.functions, self.target)


_VIEWS: dict[str, Callable[[_Stages], str]] = {
    "graph": lambda stages: graph.format_graph(
        graph.with_single_operators(graph.with_integer_operators(stages.model, stages.rounding))
    ),
    "tensors": lambda stages: format_tensors(stages.program.results),
    "plan": lambda stages: str(stages.plan),
    "schedule": lambda stages: "\n".join(
        f"{kernel.name}: {kernel.schedule}" for kernel in stages.module.kernels
    ),
    "loops": lambda stages: "\n\n".join(map(format_function, stages.module.functions)),
    "llvm": lambda stages: stages.llvm,
    "assembly": lambda stages: compile_assembly(stages.llvm, stages.target),
}
STAGES = tuple(_VIEWS)


def describe_stage(
    model: ir.Model, shapes: Shapes, target: Target, stage: str, rounding: Rounding = "fast"
) -> str:
    if stage not in _VIEWS:
        raise InputError(f"there is no stage {stage!r}; the stages are {', '.join(STAGES)}")
    return _VIEWS[stage](_Stages(model, shapes, target, rounding))
