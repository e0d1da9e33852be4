"""The operations of the chapter on scores."""

from qrf_conformance.judges import point_scores, scores
from qrf_conformance.kinds import DATES, INDICES, INTEGER, NUMBER, VECTOR, Record, floats
from qrf_conformance.operations import Operation

_QUANTILE_FORECAST = {"y": VECTOR, "predicted": floats(1, 2), "quantiles": floats(0, 1)}
_INTERVAL = {"lower": VECTOR, "upper": VECTOR}

PINBALL_LOSS = Operation(
    name="pinball_loss",
    required=_QUANTILE_FORECAST,
    result=NUMBER,
    judge=scores.assert_pinball_loss,
)
CRPS = Operation(
    name="crps",
    required={"y": VECTOR, "values": floats(1, 2)},
    optional={"weights": floats(1, 2)},
    result=NUMBER,
    judge=scores.assert_crps,
)
CALIBRATION_CURVE = Operation(
    name="calibration_curve",
    required=_QUANTILE_FORECAST,
    result=Record("CalibrationCurve", observed=VECTOR, largest_error=NUMBER),
    judge=scores.assert_calibration_curve,
)
PICP = Operation(
    name="picp", required={"y": VECTOR, **_INTERVAL}, result=NUMBER, judge=scores.assert_picp
)
PINAW = Operation(
    name="pinaw", required={"y": VECTOR, **_INTERVAL}, result=NUMBER, judge=scores.assert_pinaw
)
WIDTH_BY_BIN = Operation(
    name="width_by_bin",
    required={"x": VECTOR, **_INTERVAL},
    optional={"n_bins": INTEGER},
    result=Record("Bins", edges=VECTOR, n_rows=INDICES, width=VECTOR),
    judge=scores.assert_width_by_bin,
)
OUT_OF_SAMPLE_R2 = Operation(
    name="out_of_sample_r2",
    required={"y": VECTOR, "predicted": VECTOR, "baseline": floats(0, 1)},
    result=NUMBER,
    judge=point_scores.assert_out_of_sample_r2,
)
RANK_IC = Operation(
    name="rank_ic",
    required={"y": VECTOR, "predicted": VECTOR, "dates": DATES},
    result=VECTOR,
    judge=point_scores.assert_rank_ic,
)
PAIRED_IC = Operation(
    name="paired_ic",
    required={"first": VECTOR, "second": VECTOR},
    result=Record("PairedIC", first=NUMBER, second=NUMBER, difference=NUMBER, n_dates=INTEGER),
    judge=point_scores.assert_paired_ic,
)
NEWEY_WEST_T = Operation(
    name="newey_west_t",
    required={"series": VECTOR},
    optional={"lags": INTEGER},
    result=NUMBER,
    judge=point_scores.assert_newey_west_t,
)
