"""Episodic and semantic memory. Knows no SQL and no LLM.

Import from the modules: some load FAISS, SciPy or torch, which most commands never need.
"""

import os
import sys

# Raise it when patterns or vectors would come out differently: stored ones are then rebuilt.
PATTERN_VERSION = 3

# The macOS wheels of FAISS, torch and scikit-learn each bring an OpenMP runtime. The second one
# aborts the process unless it is allowed, and then their threads crash unless there are none.
# See faiss-wheels/faiss-wheels#73 and pytorch/pytorch#149201.
if sys.platform == "darwin":
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
