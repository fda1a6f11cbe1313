"""Folds, scores and paired comparisons."""
