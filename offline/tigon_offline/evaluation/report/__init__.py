"""Shows an evaluation: as text, and as one HTML page."""
