"""Random choices that depend on ids alone, not on row order, partitions or the night."""

import numpy as np


def uniform(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """A number in [0, 1) for each uint64 key, by SplitMix64's finaliser. Another salt gives an independent one."""
    mixed = keys * np.uint64(0x9E3779B97F4A7C15) + np.uint64(salt)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return (mixed >> np.uint64(40)).astype(np.float32) / np.float32(2**24)
