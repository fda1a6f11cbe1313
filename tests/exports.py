"""Small eye-tracker files, and their measures."""

from askance.data.eyetracking.measures import measure_files
from askance.project.entries import build_entry, parse_overrides

BOXES = """item,word_index,word,left,top,right,bottom
s1,1,zorp,0,0,100,50
s1,2,blim,100,0,200,50
s1,3,quav,200,0,300,50
"""


def write_files(directory, files):
    """Write `files`, texts or DataFrames by relative path, to `directory`. Return their paths."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (directory / name).write_text(text, encoding="utf-8")
    return [directory / name for name in files]


def measure_paths(paths, level, *overrides):
    """Return the table and counts of `askance measures`, with each of `overrides` as a -S."""
    return measure_files(paths, level, build_entry(settings=parse_overrides(overrides)))


def get_rows(table, *columns):
    return table[list(columns)].to_numpy().tolist()


def format_fixation(start, duration, x, eye="R"):
    """Return the EFIX row of a fixation at 1000 Hz."""
    return f"EFIX {eye}   {start}\t{start + duration - 1}\t{duration}\t  {x}\t  25.0\t   1000"


def format_areas(time, words):
    """Return a message for each of `words`, whose boxes are 100 pixels wide."""
    return [
        f"MSG\t{time} !V IAREA RECTANGLE {index + 1} {100 * index} 0 {100 * index + 100} 50 {word}"
        for index, word in enumerate(words.split())
    ]


def format_asc(*rows):
    """Return an ASC file with `rows`, each a line or a list of lines."""
    lines = (line for row in rows for line in ([row] if isinstance(row, str) else row))
    return "\n".join(["** CONVERTED FROM r1.edf", "**", "", *lines, ""])
