"""What commands take from a TFLite file's metadata. Damage to it costs a notice, never the command."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from togi.cli.pictures import Normalization, picture_layout
from togi.cli.terminal import notice
from togi.errors import InputError, ModelError
from togi.labels import parse_labels
from togi.specs import TensorSpec
from togi.tflite_metadata import Metadata, read_metadata, read_packed_file, read_signatures


@dataclass
class Embedded:
    """Nothing is read before it is asked for, so that flags can stand in for damaged metadata."""

    model: Path

    @cached_property
    def metadata(self) -> Metadata | None:
        try:
            return read_metadata(self.model)
        except ModelError as error:
            notice(f"{error} It is ignored.")
            return None

    @property
    def signatures(self) -> list[str]:
        with suppress(ModelError):  # Reading the model itself says what is wrong.
            return [*(read_signatures(self.model) or ())]
        return []

    def normalization(self, spec: TensorSpec) -> Normalization | None:
        """For the first input, unless that takes pixels as they are."""
        if not (self.metadata and self.metadata.inputs and (stated := self.metadata.inputs[0]).mean):
            return None
        # The range of an 8-bit input spans the levels of a pixel, so one mean and deviation cancel out.
        is_uniform = len(set(stated.mean)) == len(set(stated.std)) == 1
        if spec.dtype.kind in "iu" and (not spec.quantization or (spec.dtype.itemsize == 1 and is_uniform)):
            return None
        channels = picture_layout(spec).channels
        if not {len(stated.mean), len(stated.std)} <= {1, channels}:
            notice(f"The normalisation in '{self.model}' is not for {channels} channel(s). It is ignored.")
            return None
        return Normalization(stated.mean, stated.std)

    def labels(self, classes: int) -> list[str] | None:
        """For the first output."""
        if not (self.metadata and self.metadata.outputs and (name := self.metadata.outputs[0].label_file)):
            return None
        try:
            return parse_labels(read_packed_file(self.model, name), classes, f"'{name}' in '{self.model}'")
        except (InputError, ModelError) as error:
            notice(f"The model's own labels are ignored. {error}")
            return None
