"""A profile's task graph as GraphML, for yEd, Gephi, NetworkX and their like."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from togi.analyze.profile import Kernel, Profile

_Attributes = Mapping[str, str | bool | int | float]

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_TYPES = {str: "string", bool: "boolean", int: "long", float: "double"}
# XML has no way to write these, not even as references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def graphml(profile: Profile) -> str:
    root, graph = Element("graphml", xmlns=_NAMESPACE), Element("graph", id="tasks", edgedefault="directed")
    keys: dict[str, Element] = {}

    def describe(element: Element, attributes: _Attributes) -> None:
        for name, value in attributes.items():
            key = f"{element.tag}_{name}"
            declared = {"id": key, "for": element.tag, "attr.name": name, "attr.type": _TYPES[type(value)]}
            keys.setdefault(key, Element("key", declared))
            SubElement(element, "data", key=key).text = _text(value)

    describe(
        graph, {"name": profile.name, "total_seconds": profile.total_seconds, "threads": profile.threads}
    )
    critical = set(profile.critical_path)
    for number, kernel in enumerate(profile.kernels):
        describe(SubElement(graph, "node", id=f"k{number}"), _attributes(kernel, kernel.name in critical))
    for edge in profile.edges:
        element = SubElement(graph, "edge", source=f"k{edge.source}", target=f"k{edge.target}")
        describe(element, {"kind": edge.kind, "bytes": edge.bytes})
    root.extend([*keys.values(), graph])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _attributes(kernel: Kernel, critical: bool) -> _Attributes:
    names = ("kind", "device", "seconds", "busy_seconds", "calls", "operations", "bytes_moved", "schedule")
    described: dict[str, str | bool] = {
        "label": kernel.name,
        "critical": critical,
        "nodes": ", ".join(n.name for n in kernel.nodes),
    }
    return {**described, **{name: getattr(kernel, name) for name in names}}


def _text(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return _FORBIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
