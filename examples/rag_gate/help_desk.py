"""A small RAG application: search the help pages, then ask a model."""

import os
import re
from contextlib import ExitStack

from openai import OpenAI
from scripted_reader import reply

import spanscore
from spanscore_scorer.scripted import ScriptedModel

MODEL = os.environ.get("EXAMPLE_MODEL")
"""A real model, such as gpt-4o-mini. Without one, a script on loopback stands in for it."""

INSTRUCTIONS = "Answer in one sentence. Use only the pages below."
PAGES_KEPT = 2
PAGES = {
    "renewals": "A loan can be renewed twice unless another reader has reserved the book.",
    "loans": "Books are lent for 21 days. A member can borrow 12 books at a time.",
    "fines": "The fine for a late book is $0.25 a day. Children pay no fines.",
    "cards": "Membership is free for residents. A lost card costs $3 to replace.",
    "hours": "The library opens at 9 am on weekdays. It is closed on Sunday.",
    "rooms": "Study rooms can be booked for 2 hours at the front desk.",
    "printing": "Printing costs $0.10 a page. Scanning is free.",
}

_servers = ExitStack()
client = OpenAI() if MODEL else OpenAI(base_url=_servers.enter_context(ScriptedModel(reply)).base_url, api_key="none")


def stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[a-z]{4,}", text.lower())}


@spanscore.retriever
def search(query: str) -> list[dict[str, str]]:
    ranked = sorted(PAGES, key=lambda page: -len(stems(query) & stems(PAGES[page])))
    return [{"id": page, "content": PAGES[page]} for page in ranked[:PAGES_KEPT]]


@spanscore.agent
def answer(question: str) -> str:
    prompt = "\n".join([INSTRUCTIONS, *(page["content"] for page in search(question))])
    completion = client.chat.completions.create(
        model=MODEL or "scripted",
        messages=[{"role": "system", "content": prompt}, {"role": "user", "content": question}],
    )
    return completion.choices[0].message.content or ""
