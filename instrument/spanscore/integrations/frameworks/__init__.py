"""Agent frameworks: a span around each request, and those of its agents, tools and retrievals."""
