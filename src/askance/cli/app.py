"""The command tree. Each command imports its dependencies itself, so that --help is fast."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from askance.cli import data, features, maintenance, measures, predict
from askance.cli.options import Clips, MaxFrames, SelectorOption
from askance.core.config.features import VideoSettings
from askance.core.errors import AskanceError
from askance.core.paths import PARAMS_PATH, get_report_path, get_results_directory

app = Typer(
    help="Does readers' gaze help detect sarcasm and sentiment?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(data.app)
app.add_typer(measures.app)
app.add_typer(predict.app)
app.add_typer(maintenance.app)
app.add_typer(features.app, name="features")


@app.command("study")
def switch_study(
    name: Annotated[str, Argument(help="A file in studies/, without .yaml.")],
    force: Annotated[bool, Option("--force", help="Discard your edits to params.yaml.")] = False,
) -> None:
    """Write a study into params.yaml, keeping the corpora that you added."""
    from askance.project.studies import apply_study, describe_study

    apply_study(name, force=force)
    echo(f"{PARAMS_PATH} holds the {name} study.\n{describe_study(name)}".strip())


@app.command("missing")
def list_missing_files() -> None:
    """List the required files that you must obtain yourself, and fail if there are any."""
    from askance.core.config.loading import load_params
    from askance.data.corpora.formats import validate_required_files

    validate_required_files(load_params())


@app.command("scores")
def print_scores(
    study: Annotated[str | None, Argument(help="Defaults to the one in params.yaml.")] = None,
) -> None:
    """Print the headline scores of a study's last run."""
    from askance.core.config.loading import load_params

    path = get_results_directory(study or load_params().study) / "summary.md"
    if not path.is_file():
        raise AskanceError(f"{path} does not exist. Run the study first, with dvc repro")
    echo("\n" + path.read_text(encoding="utf-8"), nl=False)


@app.command("report")
def write_report() -> None:
    """Write the report from the stages that have finished, and print their scores."""
    from askance.core.config.loading import load_params
    from askance.core.files import write_text
    from askance.project.pending import list_pending_stages
    from askance.report.html import render_report
    from askance.report.results import StudyResults
    from askance.report.summary import render_summary

    params = load_params()
    results = StudyResults(params, list_pending_stages())
    if any(name.startswith("describe@") for name in results.pending_stages):
        raise AskanceError("the describe stage has not finished. Run: dvc repro describe")
    write_text(get_report_path(params.study), render_report(results))
    echo("\n" + render_summary(results))
    if results.pending_outputs:
        echo(f"Yet to run: {', '.join(results.pending_outputs)}")
    echo(f"The report is {get_report_path(params.study)}")


@app.command("keyframes")
def print_keyframes(
    clips: Clips,
    as_json: Annotated[bool, Option("--json", help="Print {path: [seconds, ...]}.")] = False,
    selector: SelectorOption = VideoSettings.selector,
    max_frames: MaxFrames = VideoSettings.max_frames,
) -> None:
    """Print the times of each clip's key frames, in seconds."""
    from askance.features.clips import map_clips
    from askance.features.video.selectors import build_keyframe_selector

    select = build_keyframe_selector(VideoSettings(selector=selector, max_frames=max_frames))

    def get_seconds(clip: Path) -> list[float]:
        return [round(frame.seconds, 3) for frame in select(clip)]

    times = dict(zip(clips, map_clips(get_seconds, [*map(Path, clips)], "key frames"), strict=True))
    if as_json:
        echo(json.dumps(times))
    else:
        for clip, seconds in times.items():
            echo(f"{clip}: {' '.join(map(str, seconds))}")
