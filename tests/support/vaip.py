"""Writes configuration files and allow-lists."""

import json

_WRAPPERS = {bool: "boolValue", int: "intValue", str: "stringValue"}


def vaip_document(**attributes):
    """A dict is a wrapper already."""
    wrapped = {name: v if isinstance(v, dict) else {_WRAPPERS[type(v)]: v} for name, v in attributes.items()}
    return {"passes": [{"name": "fuse_DPU", "passDpuParam": {"xcompilerAttrs": wrapped}}]}


def written(folder, document, name="config"):
    """Text is written as it is, and anything else as JSON."""
    is_text = isinstance(document, str)
    path = folder / f"{name}.{'toml' if is_text else 'json'}"
    path.write_text(document if is_text else json.dumps(document))
    return path
