"""The built-in metrics, one a module."""
