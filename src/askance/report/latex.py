"""The tables of scores as LaTeX, for a paper."""

import re

from askance.report.tables import ScoreTable

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


def render_latex(tables: list[ScoreTable], confidence: float) -> str:
    """Return a `table` environment for each of `tables`, whose intervals have `confidence`."""
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        note = f"Brackets hold {100 * confidence:g}% intervals. Log-loss is in bits."
        contents = [(table.title, table.format_scores(table.systems + table.baselines))]
        contents += [(f"{table.title}, by reader and regime", table.format_breakdowns())]
        blocks += [
            _format_table(f"{title}. {note}", *cells) for title, cells in contents if cells[1]
        ]
    return "\n\n".join(blocks) + "\n"


def _format_table(caption: str, header: list[str], rows: list[list[str]]) -> str:
    lines = [
        *(r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_ESCAPES)}}}"),
        *(r"\resizebox{\linewidth}{!}{%", rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"),
        *(r"\toprule", _format_row(header), r"\midrule", *map(_format_row, rows), r"\bottomrule"),
        *(r"\end{tabular}}", r"\end{table}"),
    ]
    return "\n".join(lines)


def _format_row(cells: list[str]) -> str:
    first, *others = (cell.translate(_ESCAPES) for cell in cells)
    # A hyphen before a digit is a minus sign.
    return (
        " & ".join([first, *(re.sub(r"(?<!\w)-(?=\d)", "$-$", cell) for cell in others)]) + r" \\"
    )
