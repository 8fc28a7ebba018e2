"""Name detections so that a rerun, or a run with more scenes, names them the same."""

import hashlib

import numpy as np

_LETTERS = np.frombuffer(b"bcdfghjklmnpqrstvwxz", np.uint8)  # no number or word, to a spreadsheet or a reader
_LENGTH = 14


def source_keys(names: list[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in names), "<u8")


def keys_of(source_key: np.ndarray, label: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A hash of each. Boxes are rounded, since processors differ in the last digits."""
    keys = source_key
    for column in (label, *np.round(box).T):
        keys = _mixed(keys + column.astype(np.int64).view(np.uint64))
    return keys


def distinct(keys: np.ndarray) -> np.ndarray:
    """The first of several equal keys stays, and the others change with their place among them."""
    order = np.argsort(keys, kind="stable")
    place = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    later = order[place > 0]
    keys[later] = _mixed(keys[later] + place[place > 0].astype(np.uint64))
    return keys


def spelled(keys: np.ndarray) -> np.ndarray:
    letters = np.empty((len(keys), _LENGTH), np.uint8)
    for place in range(_LENGTH):
        keys, digit = np.divmod(keys, np.uint64(len(_LETTERS)))
        letters[:, place] = _LETTERS[digit]
    return letters.view(f"S{_LENGTH}")[:, 0]


def _mixed(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Reviews store ids, so this must never change."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
