"""`python -m qrf_conformance` is `qrf-ref`."""

import sys

from qrf_conformance.cli import main

sys.exit(main())
