"""Markdown tables, padded to be readable in a terminal."""


def format_table(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table with the column names `header` and the cells `rows`."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
