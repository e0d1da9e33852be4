"""The operation of the chapter on calibration."""

from qrf_conformance.judges.calibration import assert_calibration_map
from qrf_conformance.kinds import MATRIX, VECTOR, Record
from qrf_conformance.operations import Operation

CALIBRATION_MAP = Operation(
    name="calibration_map",
    required={"y": VECTOR, "predicted": MATRIX, "grid": VECTOR, "quantiles": VECTOR},
    result=Record("Calibration", levels=VECTOR, shifts=VECTOR),
    judge=assert_calibration_map,
)
