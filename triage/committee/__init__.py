"""Asking the committee: questions, members, replies and the runner that stores each vote."""
