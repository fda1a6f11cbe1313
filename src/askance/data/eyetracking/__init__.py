"""Eye-tracker exports, read into trials and aligned to words."""
