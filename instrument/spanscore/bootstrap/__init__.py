"""`spanscore trace` puts this folder on PYTHONPATH, so that Python runs its sitecustomize before the program."""

SETTINGS_VARIABLE = "SPANSCORE_TRACE"
"""JSON: the command's options, as arguments of `init()`."""
