"""The provenance of a study's results, and the caveats that apply to them."""

import platform
from importlib.metadata import version
from typing import Any

from askance.core.config.encoders import strip_revision
from askance.core.config.loading import dump_settings
from askance.core.registry import ESTIMATORS
from askance.report.results import StudyResults

_LIBRARIES = "av dvc librosa numpy pandas scikit-learn scipy soxr torch transformers"


def build_provenance(results: StudyResults) -> dict[str, Any]:
    """Return the content of `record.json` for `results`: credits, versions, params and notes."""
    params, corpora = results.params, results.corpora
    return {
        "study": params.study,
        "notes": collect_notes(results),
        "credits": {name: metadata["citation"] for name, metadata in corpora.items()},
        "fleiss_kappa": {name: metadata["fleiss_kappa"] for name, metadata in corpora.items()},
        "stages": results.training_metadata,
        "versions": {"python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES.split()},
        "params": dump_settings(params),
    }


def collect_notes(results: StudyResults) -> list[str]:
    """Return the caveats to print with the scores of `results`."""
    params, scores = results.params, results.tables["scores"]
    corpora_by_note: dict[str, dict[str, None]] = {}
    for corpus, label in scores[["corpus", "label"]].drop_duplicates().itertuples(index=False):
        for note in (params.corpora[corpus].note, results.corpora[corpus]["caveats"].get(label)):
            if note:
                corpora_by_note.setdefault(note, {})[corpus] = None
    notes = [f"{', '.join(names)}: {note}" for note, names in corpora_by_note.items()]
    if corpora := sorted(set(results.single_format_corpora) & set(scores["corpus"])):
        notes.append(
            f"{', '.join(corpora)}: All clips have one format, so recording_format reads only "
            "their duration. If they were converted, their sources' formats may still show in "
            "the audio and video."
        )
    if any("@authors" in system for system in scores["system"]):
        notes.append(
            "@authors reads predicted gaze as published, which was fitted outside our folds."
        )
    tuned_names = tuple(name for name, spec in ESTIMATORS.items() if spec.group == "plm_as")
    fine_tuned = [
        ("text_only and the systems built on it", params.plm_as, tuned_names),
        ("roberta and roberta_adapter", params.gaze_encoder, ("roberta",)),
    ]
    return notes + [
        f"{names} train only the top {config.trained_layers} of the layers of "
        f"{strip_revision(config.encoder)}."
        for names, config, prefixes in fine_tuned
        if config.trained_layers is not None
        and any(system.startswith(prefixes) for system in scores["system"])
    ]
