"""Analysts' feedback: verdicts become labels, rules become rules, and comments become drafts."""
