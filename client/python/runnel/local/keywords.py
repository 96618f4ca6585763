"""Spells the keywords of `load` as the engine's table of model settings takes them."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np


def spell(keywords: Mapping[str, Any], known: Collection[str]) -> list[tuple[str, str]]:
    """`set={"sr": 16000}` gives ("set", "sr=16000"), as the flag would have it."""
    if unknown := keywords.keys() - set(known):
        raise TypeError(f"unexpected keyword arguments {sorted(unknown)}; expected {list(known)}")
    return [(key, text) for key, value in keywords.items() for text in _texts(key, value)]


def _texts(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(key, item)
    elif not isinstance(value, Mapping):
        if value is not None:
            yield _scalar(value)
    elif key == "stage":
        yield from _stage_texts(value)
    else:
        separator = ":" if key == "frame" else ","
        for name, items in value.items():
            flat = np.array(items, object).ravel()
            yield f"{name}={separator.join(map(_scalar, flat))}"


def _stage_texts(stages: Mapping[str, Any]) -> Iterator[str]:
    """Takes {"a.b": 1} and {"a": {"b": 1}}. The values are YAML, of which JSON is a part."""
    for name, value in stages.items():
        if "." not in name and isinstance(value, Mapping):
            yield from _stage_texts({f"{name}.{key}": each for key, each in value.items()})
        else:
            yield f"{name}={json.dumps(value, ensure_ascii=False, default=_plain)}"


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)


def _scalar(value: Any) -> str:
    """None is a free size in a shape."""
    return "any" if value is None else str(value)
