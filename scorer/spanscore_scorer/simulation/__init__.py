"""Plays the user's side of a conversation, from a script or with a model."""
