"""Batch consistency evaluation: how often a committee disagrees with itself, and on what."""
