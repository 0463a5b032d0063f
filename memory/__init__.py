"""Episodic and semantic memory. Knows no SQL and no LLM.

Import from the modules: some load FAISS, SciPy or torch, which most commands never need.
"""
