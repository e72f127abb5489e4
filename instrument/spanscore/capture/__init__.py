"""Turns the application's values into bounded JSON, text and documents."""
