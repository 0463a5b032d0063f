"""What is new, what has moved, and where the disagreement lives."""
