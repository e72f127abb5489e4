"""The store as a coding agent reads it, over the Model Context Protocol."""
