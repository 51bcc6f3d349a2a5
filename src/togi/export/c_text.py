"""Spells a model's names and values in C, where they must stay text."""

import re
import unicodedata

from togi.specs import DType

_LONGEST_IDENTIFIER = 64
_BYTES_PER_LINE = 24
# A header of one of these names would hide the system's from every file that can see it.
_SYSTEM_HEADER = re.compile(
    "std(io|lib|int|def|arg|bool)|strings?|math|float|limits|complex|time|signal|errno|error|assert|ctype"
    "|locale|memory|malloc|search|features|endian|threads|pthread|sched|unistd|windows",
    re.IGNORECASE,
)


def identifier(name: str) -> str:
    """A prefix for symbols and files. It starts with a letter, since C reserves most other names."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = "_".join(re.findall(r"\w+", plain)).lstrip("_")[:_LONGEST_IDENTIFIER]
    is_usable = words[:1].isalpha() and not _SYSTEM_HEADER.fullmatch(words)
    return words if is_usable else f"model_{words}".rstrip("_")


def string_literal(text: str) -> str:
    """Also safe inside a comment: it holds no star, no trigraph and no line break."""
    data = text.encode(errors="replace")
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}" for b in data) + '"'
    )


def byte_list(data: bytes) -> str:
    """An initialiser. It ends with a spare zero, because C has no empty arrays."""
    padded = data + b"\0"
    rows = (padded[start : start + _BYTES_PER_LINE] for start in range(0, len(padded), _BYTES_PER_LINE))
    return "{\n" + ",\n".join(",".join(map(str, row)) for row in rows) + "}"


def element_type(dtype: DType) -> str:
    """C has no portable float16, so that is given as its bits."""
    special = {"float32": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}
    return special.get(dtype.name, f"{dtype.name}_t")
