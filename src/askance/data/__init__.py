"""Corpora, eye-tracker exports, gaze measures, folds and the audit."""
