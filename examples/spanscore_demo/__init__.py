"""A small support agent, traced with spanscore: what `spanscore demo` runs."""

SERVICE = "spanscore-demo"
QUERY = "select name, count(*) as calls from tool_calls group by 1"
