"""ImageDecoder, whose result has a size that only the encoded bytes tell."""

import io

import numpy as np
import onnx_ir as ir

from togi.hosted.operators.registry import Function, host_operator
from togi.ops.node import require
from togi.specs import Array

_MODES = {"RGB": "RGB", "BGR": "RGB", "Grayscale": "L"}
# Those that ONNX names. Some of Pillow's other readers start programs.
_FILE_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


@host_operator("ImageDecoder")
def decode(node: ir.Node) -> Function:
    from PIL import Image, UnidentifiedImageError  # Few models need it, and it is slow to import.

    pixel_format = node.attributes.get_string("pixel_format", "RGB")
    require(pixel_format in _MODES, f"attribute 'pixel_format' cannot be '{pixel_format}'")

    def pixels(encoded: Array) -> Array:
        try:
            with Image.open(io.BytesIO(encoded.tobytes()), formats=_FILE_FORMATS) as image:
                decoded = np.atleast_3d(np.asarray(image.convert(_MODES[pixel_format])))
        except UnidentifiedImageError:
            raise ValueError(f"its input is none of {', '.join(_FILE_FORMATS)}") from None
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"the picture cannot be decoded: {error}") from None
        return decoded[..., ::-1] if pixel_format == "BGR" else decoded

    return pixels
