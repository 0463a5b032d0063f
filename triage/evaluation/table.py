"""Rows of text, for the terminal, the report and Markdown alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str = ""
    """Goes before the rows, or stands alone."""
