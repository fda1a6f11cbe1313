from askance.core.config.params import Params
from askance.core.paths import get_fetched_directory
from askance.core.stage import Metrics
from askance.data.corpora import formats
from askance.data.corpora.download import fetch_files


def main(params: Params, corpus: str) -> Metrics:
    """Download the files of `corpus`, by `params`."""
    for entry in params.corpora.values():
        formats.get_format(entry)
    # Only if this corpus lacks a file, so that its stages can run without the others'.
    if formats.list_missing_files(params.corpora[corpus]):
        formats.validate_required_files(params)
    entry = params.corpora[corpus]
    downloads = formats.get_downloads(entry) + formats.get_clip_downloads(entry)
    files = fetch_files(downloads, get_fetched_directory(corpus))
    return {"files": len(files), "bytes": sum(file.stat().st_size for file in files)}
