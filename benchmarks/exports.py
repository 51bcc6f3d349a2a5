"""Exports a vision transformer and a text decoder from PyTorch, and checks togi against ONNX Runtime on them.

python benchmarks/exports.py FOLDER --exporters torchscript dynamo

Exporting needs `pip install torch transformers onnxscript` and downloads about 700 MB of weights. Files that
are already in FOLDER are reused, and checking them needs only togi and onnxruntime.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime

import togi
from togi import compiler
from togi.bench.report import markdown_table
from togi.specs import Array

VISION_MODEL = "google/vit-base-patch16-224"
TEXT_MODEL = "distilbert/distilgpt2"
PROMPT = [464, 2068, 7586, 21831, 18045, 625, 262]  # "The quick brown fox jumps over the"
TOLERANCE = 1e-4

# Opset 14 has no LayerNormalization, so the older exporter writes the long spellings.
OPSETS = {"torchscript": 14, "dynamo": 18}

Feeds = dict[str, Array]
FreeDimensions = dict[str, dict[int, str]]


def export_vision(path: Path, exporter: str) -> None:
    import torch
    import transformers

    class Classifier(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForImageClassification.from_pretrained(VISION_MODEL)

        def forward(self, *inputs):
            return self.model(pixel_values=inputs[0]).logits

    example = {"pixel_values": torch.zeros(2, 3, 224, 224)}
    export(Classifier(), example, ["logits"], {"pixel_values": {0: "batch"}}, path, exporter)


def export_decoder(path: Path, exporter: str) -> None:
    import torch
    import transformers

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained(TEXT_MODEL)

        def forward(self, *inputs):
            ids, mask, positions, *past = inputs
            cache = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(keys, values, layer)
            result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
            return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    decoder = Decoder()
    config = decoder.model.config
    entries = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    # The exporters take a length of 0 or 1 for a constant, and two equal lengths for the same dimension.
    batch, length, past = 2, 3, 4
    cache_shape = (batch, config.n_head, past, config.n_embd // config.n_head)
    example = {
        "input_ids": torch.zeros(batch, length, dtype=torch.int64),
        "attention_mask": torch.ones(batch, past + length, dtype=torch.int64),
        "position_ids": torch.arange(past, past + length).repeat(batch, 1),
        **{f"past.{entry}": torch.zeros(cache_shape) for entry in entries},
    }
    free = {
        "input_ids": {0: "batch", 1: "sequence"},
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": {0: "batch", 1: "sequence"},
        **{f"past.{entry}": {0: "batch", 2: "past"} for entry in entries},
    }
    export(decoder, example, ["logits", *(f"present.{entry}" for entry in entries)], free, path, exporter)


def export(
    module, example: dict, outputs: list[str], free: FreeDimensions, path: Path, exporter: str
) -> None:
    import torch

    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (tuple(free.values()),), "external_data": False}
    else:
        options = {"dynamo": False, "dynamic_axes": free}
    torch.onnx.export(
        module.eval(),
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=outputs,
        opset_version=OPSETS[exporter],
        **options,
    )


def classify(run: Callable[[Feeds], Feeds], _: onnxruntime.InferenceSession) -> Iterator[Array]:
    picture = np.random.default_rng(0).uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32)
    yield run({"pixel_values": picture})["logits"]


def decode(run: Callable[[Feeds], Feeds], session: onnxruntime.InferenceSession) -> Iterator[Array]:
    """The logits of each step of greedy decoding, which starts with an empty cache."""
    cache = {
        entry.name: np.zeros((1, entry.shape[1], 0, entry.shape[3]), np.float32)
        for entry in session.get_inputs()
        if entry.name.startswith("past.")
    }
    ids, seen = np.array([PROMPT], np.int64), 0
    while True:
        positions = np.arange(seen, seen + ids.size, dtype=np.int64)[np.newaxis]
        seen += ids.size
        mask = np.ones((1, seen), np.int64)
        outputs = run({"input_ids": ids, "attention_mask": mask, "position_ids": positions, **cache})
        yield outputs["logits"][:, -1]
        ids = outputs["logits"][:, -1:].argmax(axis=-1)
        cache = {name: outputs[name.replace("past", "present")] for name in cache}


def compare(
    path: Path, steps_of: Callable[..., Iterator[Array]], count: int
) -> tuple[list[int], float, bool]:
    """togi's answers, the largest relative error of its logits, and whether ONNX Runtime answers the same."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    ours = steps_of(togi.compile(path, cache=False).run, session)
    theirs = steps_of(lambda feeds: dict(zip(names, session.run(names, feeds), strict=True)), session)
    steps = [(actual, expected) for _, actual, expected in zip(range(count), ours, theirs, strict=False)]
    errors = [np.linalg.norm(actual - expected) / np.linalg.norm(expected) for actual, expected in steps]
    answers = [int(actual.argmax()) for actual, _ in steps]
    return answers, float(np.max(errors)), answers == [int(expected.argmax()) for _, expected in steps]


MODELS = {"vit": (export_vision, classify), "distilgpt2": (export_decoder, decode)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the exported files are kept")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--exporters", nargs="+", choices=OPSETS, default=list(OPSETS))
    parser.add_argument("--tokens", type=int, default=3, help="how many to decode")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    options.folder.mkdir(parents=True, exist_ok=True)
    rows, all_agree = [], True
    for name in options.models:
        write, steps_of = MODELS[name]
        for exporter in options.exporters:
            path = options.folder / f"{name}_{exporter}.onnx"
            if not path.exists():
                write(path, exporter)
            with mock.patch.object(compiler, "compile_model", wraps=compiler.compile_model) as compiles:
                answers, error, is_same = compare(path, steps_of, options.tokens)
            agrees = is_same and error < TOLERANCE
            all_agree &= agrees and compiles.call_count == 1
            figures = " ".join(map(str, answers)), f"{error:.1e}", str(compiles.call_count)
            rows.append([path.name, *figures, "yes" if agrees else "NO"])
    print(markdown_table(["File", "Class or tokens", "Relative error", "Compiles", "Agrees"], rows))
    return 0 if all_agree else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ModuleNotFoundError as error:
        sys.exit(f"Exporting needs {error.name}: pip install torch transformers onnxscript")
    except togi.TogiError as error:
        sys.exit(str(error))
