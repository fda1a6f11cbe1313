"""The commands on a user's files: `init`, `evaluate` and `audit`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option, Typer, echo

from askance.cli.options import Overrides
from askance.cli.printing import print_line
from askance.core.config.features import DEFAULT_ENCODER
from askance.core.paths import PARAMS_PATH, STUDIES_DIRECTORY, get_report_path

if TYPE_CHECKING:
    from askance.core.config.corpora import CorpusEntry
    from askance.data.audit import Audit
    from askance.data.corpora.corpus import Corpus

app = Typer()

_FILE_KEY = re.compile("(encoding|sheet|keep_classes)=")
_ITEMS_HELP = "Your table of items. Without it, the texts come from the gaze files' areas."
_GAZE_HELP = "An eye tracker's export, or a directory of them. Repeatable."
Gaze = Annotated[list[Path] | None, Option("--gaze", "--fixations", help=_GAZE_HELP)]
Clips = Annotated[list[Path] | None, Option(help="A directory of clips. Repeatable.")]
Readers = Annotated[Path | None, Option(help="A table of participants, with a label of readers.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Text = Annotated[str | None, Option(help="The column of texts.")]


@app.command("init")
def init_study(
    directory: Annotated[Path, Argument(metavar="DIR", help="The study's directory.")],
    items: Annotated[Path | None, Option(help=_ITEMS_HELP)] = None,
    text: Text = None,
    label: Annotated[list[str] | None, Option(help="A column of labels. Repeatable.")] = None,
    gaze: Gaze = None,
    clips: Clips = None,
    readers: Readers = None,
    encoder: Annotated[str, Option(help="A BERT or RoBERTa for your language.")] = DEFAULT_ENCODER,
    overrides: Overrides = None,
) -> None:
    """Create a study that is ready for dvc repro. Your files are validated and copied.

    With no options, the study is the synthetic sample.
    """
    from askance.project.studies import apply_study, write_study
    from askance.project.template import create_project, track_with_dvc, validate_destination

    validate_destination(directory)
    name = "sample"
    if has_user_files := bool(items or gaze):
        from askance.project.entries import NAME
        from askance.project.user_study import DATA_DIRECTORY, UserStudy

        entry = _build_entry(
            items, overrides, text=text, labels=label, gaze=gaze, clips=clips, readers=readers
        )
        name, study = NAME, UserStudy.from_entry(entry, encoder)
        for line in study.format_summary():
            print_line(line)
        _print_audit(_audit_corpus(study.corpus))
        other_paths = STUDIES_DIRECTORY / f"{name}.yaml", Path(f"{DATA_DIRECTORY}.dvc")
        validate_destination(directory, [*study.files, *other_paths])
        create_project(directory, study.files)
        write_study(name, "Your corpus, with settings for a laptop.", study.overrides, directory)
    elif text or label or gaze or clips or readers or overrides or encoder != DEFAULT_ENCODER:
        raise BadParameter("the other options need --items or --gaze")
    else:
        create_project(directory, {})
    apply_study(name, directory, force=True)
    if has_user_files:
        track_with_dvc(directory, DATA_DIRECTORY)
    print_line(f"The study is in {directory}, and its settings in {PARAMS_PATH} there.")
    print_line(f"Run dvc repro in that directory, then open {get_report_path(name)}")


@app.command("evaluate")
def evaluate_gaze(
    label: Annotated[str, Option(help="The column of labels.")],
    gaze: Annotated[list[Path], Option("--gaze", "--fixations", help=_GAZE_HELP)],
    items: Annotated[Path | None, Option(help=_ITEMS_HELP)] = None,
    text: Text = None,
    readers: Readers = None,
    encoder: Annotated[
        str, Option(help="An encoder for your language, or tfidf.")
    ] = DEFAULT_ENCODER,
    system: Annotated[str, Option(help="A system that reads gaze.")] = "probe:text+gaze",
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Say whether gaze helps to predict a label, with no project. -S also takes the params."""
    from askance.project.entries import parse_overrides
    from askance.project.standalone import evaluate

    options: dict[str, Any] = {"text": text, "readers": readers, "encoder": encoder}
    settings = parse_overrides(overrides or ())
    result = evaluate(items, gaze, label=label, estimator=system, settings=settings, **options)
    for line in [json.dumps(result.to_dict())] if as_json else str(result).splitlines():
        print_line(line)


@app.command("audit")
def audit_table(
    table: Annotated[Path, Argument(help="A table of items.")],
    label: Annotated[str, Option(help="The column of labels.")],
    text: Text = None,
    gaze: Gaze = None,
    clips: Clips = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Find duplicate texts, columns that leak the label, and missing clips and gaze."""
    if gaze or clips or not all(map(_FILE_KEY.match, overrides or ())):
        from askance.data.corpora.prepare import read_entry

        entry = _build_entry(table, overrides, text=text, labels=[label], gaze=gaze, clips=clips)
        audit = _audit_corpus(read_entry(entry, Path()))
    else:
        from askance.data.audit import audit_file

        audit = audit_file(table, text or "text", label, _build_entry(overrides=overrides))
    if as_json:
        echo(json.dumps(audit.build_summary(next(iter(audit.classes)))))
    else:
        _print_audit(audit)


def _build_entry(
    items: Path | None = None, overrides: list[str] | None = None, **arguments: Any
) -> "CorpusEntry":
    from askance.project.entries import build_entry, parse_overrides

    given = {name: value for name, value in arguments.items() if value}
    return build_entry(items, settings=parse_overrides(overrides or ()), **given)


def _audit_corpus(corpus: "Corpus") -> "Audit":
    from askance.data.audit import audit_corpus
    from askance.data.corpora.user_tables import UNLABELLED_PREFIX

    columns = corpus.columns.reindex(corpus.items["id"])
    audit = audit_corpus(
        corpus.items, columns, corpus.fixations, corpus.reported, corpus.mismatches
    )
    counts = {label: corpus.removed.get(UNLABELLED_PREFIX + label, 0) for label in audit.classes}
    return replace(audit, unlabelled=counts)


def _print_audit(audit: "Audit") -> None:
    for is_warning, sentence in audit.format_findings():
        print_line(f"{'!' if is_warning else ' '} {sentence}")
