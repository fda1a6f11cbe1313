"""Exported models: their folders, and predicting with them."""
