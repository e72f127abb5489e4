"""Passes or fails a run, alone or against a baseline, and says why."""
