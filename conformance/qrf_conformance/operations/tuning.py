"""The operations of the chapter on tuning."""

from qrf_conformance.judges import tuning
from qrf_conformance.kinds import INTEGER, MATRIX, NUMBER, VECTOR, Maybe, Record
from qrf_conformance.operations import Arguments, Operation
from qrf_conformance.operations.dates import FOLDS


def _chosen_picp(setting: int, args: Arguments) -> float:
    """The PICP of the setting chosen."""
    return float(args["picp"][setting])


FOLD_COVERAGE = Operation(
    name="fold_coverage",
    required={"y": VECTOR, "lower": MATRIX, "upper": MATRIX, "folds": FOLDS},
    result=Record(
        "Coverage", picp=NUMBER, pinaw=NUMBER, in_sample_picp=NUMBER, in_sample_pinaw=NUMBER
    ),
    judge=tuning.assert_fold_coverage,
)
NARROWEST_IN_WINDOW = Operation(
    name="narrowest_in_window",
    required={"picp": VECTOR, "pinaw": VECTOR, "coverage": NUMBER},
    result=Maybe(INTEGER),
    judge=tuning.assert_narrowest_in_window,
    derived={"chosen_picp": _chosen_picp},
)
TRIM_WEIGHTS = Operation(
    name="trim_weights",
    required={"weights": MATRIX, "X_train": MATRIX, "X": MATRIX, "k": INTEGER},
    result=MATRIX,
    judge=tuning.assert_trim_weights,
)
