"""Score the stages of an LLM application."""
