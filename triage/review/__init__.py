"""An analyst's work: the next case, labels and their undoing, escalations and search."""
