"""Gaze measures of words and trials, and statistics of readers."""
