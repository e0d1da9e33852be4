"""Faulty and correct ports of the calibration map."""

import math

import numpy as np

from mutants import Mutant, Variant


def patched(name, clause, old, new):
    return Mutant(name, clause, module="validation.calibration", patch=[(old, new)])


def read_forwards(y, predicted, grid, quantiles):
    """Asks for the share that the level wanted covers, which doubles the error."""
    covered = (y[:, None] <= predicted).mean(axis=0)
    return np.interp(quantiles, grid, covered), np.zeros(len(quantiles))


def by_scanning(stored):
    def calibration_map(y, predicted, grid, quantiles):
        pairs, misses = [], stored(y)[:, None] - stored(predicted)
        for level in stored(quantiles):
            needed = (math.floor if level < 0.5 else math.ceil)(level * stored(len(y) + 1))
            kth = np.partition(misses, needed - 1, axis=0)[needed - 1]
            column = next((j for j, miss in enumerate(kth) if miss <= 0), None)
            pairs.append(
                (grid[-1], kth[-1]) if column is None else (grid[column], kth[0] * (column == 0))
            )
        return np.transpose(pairs)

    return {"calibration_map": calibration_map}


MUTANTS = [
    Mutant("curve-read-forwards", "CAL-inverse-map", replace={"calibration_map": read_forwards}),
    Mutant("error-doubled", "CAL-coverage", replace={"calibration_map": read_forwards}),
    patched(
        "ties-not-reached", "CAL-inverse-map", "y[:, None] > predicted", "y[:, None] >= predicted"
    ),
    patched(
        "empirical-rank", "CAL-rank", "levels * (n_rows + 1)", "np.maximum(levels * n_rows, 1)"
    ),
    patched("lower-rank-rounded-up", "CAL-rank", "np.floor(position + slack)", "np.ceil(position)"),
    patched("ends-clamped", "CAL-shift", "[down, up]", "[0.0, 0.0]"),
    patched("shift-from-wrong-end", "CAL-shift", "[:, [0, -1]]", "[:, [0, 0]]"),
    patched("rank-without-slack", "NUM-steps", "SLACK * (n_rows + 1)", "0"),
]
VARIANTS = [
    Variant("scanning", replace=by_scanning(np.asarray)),
    Variant("scanning-float32", replace=by_scanning(np.float32), precision="float32"),
]
