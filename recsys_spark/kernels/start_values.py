"""Random start values that depend on the seed and an object's id, not on its number or its block."""

import numpy as np

_GOLDEN = 0x9E3779B97F4A7C15
_LEVELS = 2**16


def _mix(state: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def random_bits(keys: np.ndarray, count: int, seed: int) -> np.ndarray:
    """uint64[len(keys), count]: the start of each key's own stream."""
    streams = _mix(keys + _mix(np.array([(seed + 1) * _GOLDEN % 2**64], np.uint64)))
    return _mix(streams[:, None] + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(_GOLDEN))


def start_values(keys: np.ndarray, rank: int, seed: int) -> np.ndarray:
    """float32[len(keys), rank]: uniform, with mean 0 and variance 1, and never exactly 0."""
    values = random_bits(keys, -(-rank // 4), seed).view(np.uint16)[:, :rank].astype(np.float32)
    values -= (_LEVELS - 1) / 2
    values *= 12**0.5 / _LEVELS
    return values
