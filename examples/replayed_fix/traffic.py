"""Forty customers, traced as they would be in production."""

from itertools import cycle

from parcels import answer

import spanscore

QUESTIONS = [
    "Where is parcel {}?",
    "Has {} arrived yet?",
    "Please cancel parcel {}.",
    "Any news of my delivery, number {}?",
    "I am still waiting for {}.",
]

spanscore.init()
for parcel_id, question in zip(range(5000, 5040), cycle(QUESTIONS)):
    answer(question.format(parcel_id))
spanscore.shutdown()
