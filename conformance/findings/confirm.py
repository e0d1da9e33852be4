"""Usage: python confirm.py in_sklearn. Says of each finding there whether it is still present."""

import importlib
import sys
import warnings

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for finding in importlib.import_module(sys.argv[1]).FINDINGS:
        right, given = finding()
        print(finding.__name__, "fixed" if given == right else f"present: {given}, not {right}")
