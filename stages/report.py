from askance.core.config.params import Params
from askance.core.files import write_text
from askance.core.paths import get_report_path
from askance.core.stage import Metrics
from askance.report.html import render_report
from askance.report.results import StudyResults


def main(params: Params, study: str) -> Metrics:
    """Write the HTML report of `study`, by `params`."""
    results = StudyResults(params)
    write_text(get_report_path(study), render_report(results))
    return results.tables["verdicts"]["verdict"].value_counts().sort_index().to_dict()
