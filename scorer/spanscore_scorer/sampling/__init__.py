"""Chooses which cases to score, and keeps the chance that each had."""
