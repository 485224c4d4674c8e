"""After `pytest bench/`, prints the comparison as one table."""

import pytest

COLUMNS = {
    "Time, ms": "ms",
    "Operations per pixel": "operations_per_pixel",
    "Parameters": "parameters",
    "Model, kB": "model_kb",
    "Equation 8, J": "equation_8_j",
    "Its carbon, mg": "equation_8_carbon_mg",
    "CPU time's J": "cpu_j",
}


@pytest.fixture(scope="session")
def comparison_table(pytestconfig):
    pytestconfig.comparisons = {}
    return pytestconfig.comparisons


def pytest_terminal_summary(terminalreporter, config):
    def format_cell(value):
        return (
            "not counted" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        )

    rows = [["One image, one thread", *COLUMNS], ["---"] * (1 + len(COLUMNS))]
    for name, metrics in getattr(config, "comparisons", {}).items():
        rows.append([name, *(format_cell(metrics[key]) for key in COLUMNS.values())])
    for row in rows:
        terminalreporter.write_line("| " + " | ".join(row) + " |")
