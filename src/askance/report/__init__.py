"""A study's results as tables, a Markdown summary and an HTML report."""
