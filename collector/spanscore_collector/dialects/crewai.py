"""OpenInference's instrumentor for CrewAI, which records a method's arguments where a task would be expected."""

from typing import Any, ClassVar

from spanscore_collector.dialects.openinference import OpenInference
from spanscore_collector.dialects.reprs import read_repr
from spanscore_collector.dialects.values import as_dict, as_list, as_name, parse


class CrewAI(OpenInference):
    marks: ClassVar[tuple[str, ...]] = ("crew_tasks", "task_key")
    scopes = ("openinference.instrumentation.crewai",)
    __slots__ = ()

    def input(self) -> Any:
        given = super().input()
        if self.kind == "tool" and "calling" in as_dict(given):
            calling = given["calling"]
            return as_dict(read_repr(calling) if isinstance(calling, str) else calling).get("arguments")
        if self.kind == "agent" and "agent" in as_dict(given):
            return self._task(self.attributes.get("formatted_description"), as_dict(self.output()).get("description"))
        if "crew_tasks" not in self.attributes:
            return given
        # A crew's inputs only fill in its tasks, unless one of them is named as a question is.
        done, planned = as_dict(self.output()).get("tasks_output"), parse(self.attributes["crew_tasks"])
        tasks = [as_name(as_dict(task).get("description")) for task in as_list(done) or as_list(planned)]
        return as_dict(given) | (self._task("\n\n".join(filter(None, tasks))) or {}) or None

    def agent_name(self) -> str | None:
        """The span is named after a method, as in Clerk._execute_core."""
        return (as_name(self.attributes.get("graph.node.id")) if self.kind == "agent" else None) or super().agent_name()

    def _task(self, *descriptions: Any) -> dict[str, str] | None:
        return next(({"task": text} for text in descriptions if text and isinstance(text, str)), None)
