"""Finding the user's code, and running async code for synchronous callers."""
