"""Answers an application's tools and retrievers from a record of earlier calls. Only a replayed run loads this."""
