"""Settings for the whole interpreter, for Grayzone's own programs. The Python API sets none."""

import gc
import os
import sys
from types import ModuleType
from typing import cast


def tune_process() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Beside a busy program, threads that spin as they wait made embedding a text nine times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # The libraries make many lasting objects; scanning them took a fifth of a short command.
    gc.set_threshold(100_000)
    # Models run on the processor. This GPU compiler is slow to load, and complains at exit.
    sys.modules.setdefault("triton", cast(ModuleType, None))
