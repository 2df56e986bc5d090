"""On a command's PYTHONPATH, this sets its clock forward by the seconds in the file `$CLOCK_STEP_FILE`."""

import os
import time
from pathlib import Path

_true_time = time.time
time.time = lambda: _true_time() + float(Path(os.environ["CLOCK_STEP_FILE"]).read_text() or 0)
