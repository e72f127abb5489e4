"""Asks a model for verdicts. Scores are computed from them in code."""
