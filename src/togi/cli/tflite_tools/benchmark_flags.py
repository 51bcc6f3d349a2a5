"""The flags of `benchmark_model`, with its defaults and the labels under which it echoes them."""

from dataclasses import dataclass

from togi.cli.tflite_tools.flags import FULL_PRECISION, DelegateFlags, flag
from togi.errors import InputError

_NO_STATE = "there is no interpreter. `togi inspect` lists a model's tensors and kernels."
_NO_PROTO = "togi writes no protocol buffers."


@dataclass(frozen=True)
class BenchmarkFlags(DelegateFlags):
    verbose: bool = flag(False, "Log parameter values verbosely")
    graph: str = flag("", "Graph")
    signature_to_run_for: str = flag("", "Signature to run")
    list_signatures: bool = flag(False, "List signatures from the provided model")
    benchmark_name: str = flag("", "Benchmark name")

    num_runs: int = flag(50, "Min num runs")
    min_secs: float = flag(1.0, "Min runs duration (seconds)")
    max_secs: float = flag(150.0, "Max runs duration (seconds)")
    run_delay: float = flag(-1.0, "Inter-run delay (seconds)")
    run_frequency: float = flag(-1.0, "Number of prorated runs per second")
    warmup_runs: int = flag(1, "Min warmup runs")
    warmup_min_secs: float = flag(0.5, "Min warmup runs duration (seconds)")
    dry_run: bool = flag(False, "Run w/o invoking kernels")

    input_layer: str = flag("", "Input layers")
    input_layer_shape: str = flag("", "Input shapes")
    input_layer_value_range: str = flag("", "Input value ranges")
    input_layer_value_files: str = flag("", "Input value files")
    output_filepath: str = flag("", "File path to export outputs layer to")

    enable_op_profiling: bool = flag(False, "Enable op profiling")
    op_profiling_output_mode: str = flag("stdout", "Op profiling output mode.")
    op_profiling_output_file: str = flag("", "Op profiling output file.")
    profiling_output_csv_file: str = flag("", "CSV File to export profiling data to")
    # A profile has every kernel and the peak is exact, so these two have nothing to improve.
    max_profiling_buffer_entries: int = flag(1024, "Max initial profiling buffer entries")
    memory_footprint_check_interval_ms: int = flag(50, "Memory footprint check interval (ms)")
    report_peak_memory_footprint: bool = flag(False, "Report the peak memory footprint")

    require_full_delegation: bool = flag(False, "Require full delegation")
    allow_fp16: bool = flag(False, "Allow fp16", ignored=FULL_PRECISION)
    print_preinvoke_state: bool = flag(False, "Print pre-invoke interpreter state", ignored=_NO_STATE)
    print_postinvoke_state: bool = flag(False, "Print post-invoke interpreter state", ignored=_NO_STATE)
    output_proto_filepath: str = flag(
        "", "File path to export outputs layer as tf example to", refused=_NO_PROTO
    )
    result_file_path: str = flag(
        "", "File path to save the benchmark result in binary proto format", refused=_NO_PROTO
    )
    export_model_runtime_info: bool = flag(False, "Enable Model Runtime Info Export", refused=_NO_PROTO)

    @property
    def profile_is_csv(self) -> bool:
        return bool(self.profiling_output_csv_file) or self.op_profiling_output_mode == "csv"

    @property
    def profile_file(self) -> str:
        return self.profiling_output_csv_file or self.op_profiling_output_file

    def check_support(self) -> None:
        if self.require_full_delegation and (self.use_coreml or self.external_delegate_path):
            name = "use_coreml" if self.use_coreml else "external_delegate_path"
            raise InputError(
                f"--require_full_delegation cannot be met with --{name}: togi has no such delegate."
            )
        if self.enable_op_profiling and self.op_profiling_output_mode not in ("stdout", "csv"):
            raise InputError(
                f"--op_profiling_output_mode={self.op_profiling_output_mode} is not supported. "
                "Use stdout or csv."
            )
        super().check_support()
