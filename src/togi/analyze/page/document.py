"""Joins profiles and the files in `assets/` into the page."""

import base64
import hashlib
import html
import json
from dataclasses import asdict
from importlib.resources import files
from string import Template

from togi.analyze.page.drawn_edges import drawn_edges
from togi.analyze.page.layout import lay_out
from togi.analyze.pairing import pair_kernels
from togi.analyze.profile import Profile

_ASSETS = files(__package__) / "assets"
# The graph's pane in a laptop's window, and half of that in a comparison.
_ASPECT, _COMPARED_ASPECT = 2.0, 1.5


def render(profile: Profile, other: Profile | None = None) -> str:
    """With `other`, the page sets the two side by side, as A and B."""
    profiles = [profile] if other is None else [profile, other]
    data = {
        "sides": [_side(each, _ASPECT if other is None else _COMPARED_ASPECT) for each in profiles],
        "pairs": [] if other is None else [(p.first, p.second) for p in pair_kernels(profile, other)],
    }
    # No script uses another's names until `main` runs, but for those of `dom.js`, which are hoisted.
    script = f'"use strict";\n{_sources(".js")}\nmain();\n'
    return Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
        title=_as_text(" against ".join(each.name for each in profiles)),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_sources(".css"),
        # Without a "<", no name can end the element or open a comment in it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script=script,
    )


def _side(profile: Profile, aspect: float) -> dict[str, object]:
    edges = drawn_edges(profile)
    layout = lay_out(len(profile.kernels), edges, aspect)
    return {"profile": asdict(profile), "graph": asdict(layout) | {"edges": [asdict(edge) for edge in edges]}}


def _sources(suffix: str) -> str:
    found = sorted((file for file in _ASSETS.iterdir() if file.name.endswith(suffix)), key=lambda f: f.name)
    return "\n".join(file.read_text("utf-8") for file in found)


def _as_text(text: str) -> str:
    # A file's name may hold bytes that are not UTF-8.
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
