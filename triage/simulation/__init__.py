"""Replays labelled history through a scratch workspace, with a simulated analyst."""

from triage.simulation.replay import simulate
from triage.simulation.results import Point, Simulation

__all__ = ["Point", "Simulation", "simulate"]
