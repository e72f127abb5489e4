"""Statistics on plain numbers. NumPy and SciPy are imported by the functions that need them, as they load slowly."""
