"""The pipeline's paths, relative to the project root. They must match those in `dvc.yaml`."""

from pathlib import Path

PARAMS_PATH = Path("params.yaml")
STUDIES_DIRECTORY = Path("studies")


def get_fetched_directory(corpus: str) -> Path:
    """Return the directory of the downloaded files of `corpus`."""
    return Path("data/fetched", corpus)


def get_table_path(corpus: str, name: str) -> Path:
    """Return the path of the table `name` of `corpus`, such as items or fixations."""
    return Path("data/tables", corpus, f"{name}.parquet")


def get_scanpaths_path(study: str, corpus: str) -> Path:
    """Return the path of the scanpaths that `study` generates for `corpus`."""
    return Path("data/readings", study, f"{corpus}.parquet")


def get_model_directory(study: str, name: str) -> Path:
    """Return the directory of the exported model `name` of `study`."""
    return Path("models", study, name)


def get_output_path(study: str, stage: str, key: str, name: str) -> Path:
    """Return the path of the table `name` that `stage` writes for its entry `key` in `study`."""
    return Path("data/findings", study, stage, key, f"{name}.parquet")


def get_metrics_path(stage: str, name: str) -> Path:
    """Return the path of the metrics file that `stage` writes for its entry `name`."""
    return Path("metrics", stage, f"{name}.json")


def get_results_directory(study: str) -> Path:
    """Return the directory of the result tables of `study`."""
    return Path("results", study)


def get_report_path(study: str) -> Path:
    """Return the path of the HTML report of `study`."""
    return Path("reports", study, "report.html")
