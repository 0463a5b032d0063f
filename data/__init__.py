"""Sample cases, labels, rules and tasks, written for this project and model-labelled."""
