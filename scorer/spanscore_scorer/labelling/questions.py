"""What a labeller is asked. Each question is put so that yes is a pass."""

from collections.abc import Mapping
from typing import Any

QUESTIONS = {
    "faithfulness": "Does the evidence support every claim of the answer?",
    "tool_correctness": "Were the right tools called, with the right arguments, and nothing else?",
    "loop_detection": "Did the agent keep from going round in circles?",
    "error_recovery": "Did the agent make good, or own up to, each tool that failed?",
    "step_efficiency": "Did the agent take no more steps than it needed?",
    "answer_relevancy": "Does the answer respond to what was asked?",
    "answer_correctness": "Is the answer right?",
    "contextual_precision": "Are the useful documents ranked above the others?",
    "contextual_recall": "Did retrieval find what a right answer needs?",
    "contextual_relevancy": "Do the documents bear on the question?",
    "task_completion": "Did the agent get done what the user wanted?",
    "tool_choice": "Were the right tools called?",
    "turn_relevancy": "Does each reply respond to the user's latest message?",
    "conversation_completeness": "Was everything that the user asked for dealt with?",
    "role_adherence": "Does the agent stay in its role?",
    "policy_adherence": "Does the agent follow its rules?",
    "context_carry_over": "Does the agent remember what the user told it?",
    "self_contradiction": "Does the agent stay true to what it said before, or say that it has changed?",
}


def question_for(metric: str, settings: Mapping[str, Any]) -> str:
    """`settings` are a score's. The labeller gets the same criteria, policy or role as the judge."""
    if criteria := settings.get("criteria"):
        return f"Does this hold? {criteria if isinstance(criteria, str) else ' '.join(map(str, criteria))}"
    given = [f"The {name}: {settings[name]}" for name in ("policy", "role") if settings.get(name)]
    return " ".join([QUESTIONS.get(metric, "Does this case pass?"), *given])
