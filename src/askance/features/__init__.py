"""Feature extraction for text, audio and video."""
