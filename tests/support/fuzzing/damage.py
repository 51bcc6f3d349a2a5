"""Damages bytes, and trees of dicts, lists and objects, which is what every format here unpacks to."""

import copy
import math
import struct
from collections import defaultdict

import numpy as np

_SMALL = [-3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 33]
_LARGE = [127, 128, 255, 256, 1000, 2**15, 2**16, 10**6, 2**24, 2**28, 2**30, 2**31 - 1, -(2**31), -1000]
_HUGE = [2**31, 2**32, 2**32 + 1, 2**40, 2**53, 2**62, 2**63 - 1, -(2**63), -(2**40)]
_REALS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    1e-45,
    1e-30,
    1e-7,
    1e6,
    1e12,
    3e38,
    -3e38,
    math.inf,
    -math.inf,
    math.nan,
]
_TEXTS = ["", " ", "x", "a" * 300, "\0", "a\nb", '"\\', "%s%n{}", "../x", "/", "é入力", "*/ ;", "-1", "togi"]
_OTHERS = [None, True, 0, -1, 1.5, 10**30, "", "x", "\ud800", [], [[]], [None], [1, "x"], {}, {"x": {}}]


def damaged_bytes(content, random):
    data = bytearray(content)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        at, span = random.randrange(len(data) + 1), random.choice([1, 2, 4, 16, 64])
        match random.randrange(10):
            case 0 | 1 | 2 if at < len(data):
                data[at] ^= 1 << random.randrange(8)
            case 3 | 4:
                data[at : at + 1] = bytes([random.choice([0, 1, 2, 0x7F, 0x80, 0xFF])])
            case 5 | 6:
                at -= at % 4
                data[at : at + 4] = struct.pack("<i", random.choice(_SMALL + _LARGE))
            case 7:
                source = random.randrange(len(data) + 1)
                data[at : at + random.choice([0, span])] = data[source : source + span]
            case 8:
                del data[at : at + span]
            case _:
                del data[at:]
    return bytes(data)


def awkward_integer(random, near=0):
    return random.choice(
        random.choices([[near - 1, near + 1, -near], _SMALL, _LARGE, _HUGE], [3, 6, 2, 1])[0]
    )


def awkward_real(random):
    return random.choice(_REALS)


def damage_tree(tree, random, spared=(), any_type=False):
    """In place. Every name of a field is as likely as any other, so rare fields get their share.

    With `any_type` a value may become one of another type, as in JSON.
    """
    for _ in range(random.choice([1, 1, 1, 2, 2, 3])):
        places = defaultdict(list)
        _find_places(tree, "", "", spared, places)
        if not places:
            return
        field = random.choice(list(places))
        parent, key = random.choice(places[field])
        if any_type and random.random() < 0.4:
            parent[key] = copy.deepcopy(random.choice(_OTHERS))
        elif isinstance(parent, dict) and random.random() < 0.1:
            parent[key] = None
        else:
            values = (holder[at] for each in places.values() for holder, at in each)
            parent[key] = _changed(parent[key], random, [x for x in values if isinstance(x, str | bytes)])


def _find_places(value, owner, name, spared, places):
    if isinstance(value, list):
        members = [(value, index, owner, name) for index in range(len(value))]
    else:
        table = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        members = [(table, key, name, key) for key in table if key not in spared]
    for parent, key, outer, inner in members:
        if (member := parent[key]) is not None:
            places[outer, inner, isinstance(parent, list)].append((parent, key))
            _find_places(member, outer, inner, spared, places)


def _changed(value, random, texts):
    match value:
        case bool():
            return not value
        case int() | np.integer():
            return awkward_integer(random, int(value))
        case float() | np.floating():
            return awkward_real(random)
        case bytes() if value and random.random() < 0.3:
            return damaged_bytes(value, random)
        case str() | bytes():
            # Another of the tree's own names makes a cycle, a second definition or a wrong operand.
            odd = [text if isinstance(value, str) else text.encode() for text in _TEXTS]
            return random.choice(
                [x for x in texts if type(x) is type(value)] if random.random() < 0.7 else odd
            )
        case np.ndarray() if value.size and value.dtype.kind in "iuf" and random.random() < 0.75:
            return _with_awkward_elements(value, random)
        case np.ndarray():
            return np.array(_rearranged(list(value.flat), random), value.dtype)
        case list():
            return _rearranged(value, random)
    return type(value)()


def _with_awkward_elements(array, random):
    array = array.copy()
    at = random.randrange(array.size)
    if array.dtype.kind == "f":
        element = np.array(awkward_real(random))
    else:
        element = np.array(awkward_integer(random, int(array.flat[at]) % 2**62))
    with np.errstate(all="ignore"):
        array.flat[at if random.random() < 0.8 else slice(None)] = element.astype(array.dtype)
    return array


def _rearranged(items, random):
    if not items:
        return items
    at = random.randrange(len(items))
    match random.randrange(6):
        case 0 | 1:
            return items[:at] + items[at + 1 :]
        case 2:
            return items[:at]
        case 3:
            return random.sample(items, len(items))
    copies = [copy.deepcopy(items[at]) for _ in range(random.choice([1, 1, 1, 2, 9, 70]))]
    return items[:at] + copies + items[at:]


def damaged_as(write, tree, random, **manner):
    """What `write` makes of a damaged copy. It tries again where the format cannot hold the damage."""
    while True:
        damage_tree(attempt := copy.deepcopy(tree), random, **manner)
        try:
            return write(attempt)
        except (TypeError, ValueError, OverflowError, AttributeError, struct.error):
            continue
