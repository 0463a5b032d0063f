"""Reads the runs that other tools have logged."""
