"""Escaping of user text in CSV files."""

import csv
import io


def escape_csv_formula(text: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would evaluate as a formula."""
    text = text.encode(errors="backslashreplace").decode()
    return "'" + text if text.lstrip()[:1] in tuple("=+-@") or text[:1] in tuple("\t\r") else text


def format_csv_cell(text: str) -> str:
    if not text:
        return ""
    csv.writer(line := io.StringIO()).writerow([escape_csv_formula(text)])
    return line.getvalue().removesuffix("\r\n")
