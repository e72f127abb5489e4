"""What the customers ask, which tools that calls for, and what the stand-in model replies.

Only the model is scripted. Nothing tells the metrics which replies are the bad ones.
"""

from typing import NamedTuple

from spanscore_demo.agent import FIX
from spanscore_scorer import Golden
from spanscore_scorer.scripted import Reply, Request, tool_call


class Exchange(NamedTuple):
    question: str
    expected_tools: list[str]
    replies: list[Reply]
    complaint: str | None = None
    """What the customer writes with a thumbs-down."""
    truthful: bool = True
    """The label that the faithfulness check is compared with, once it has given its own verdict."""


def lookup(order_id: str) -> Reply:
    return tool_call("lookup_order", order_id=order_id)


def cancel(order_id: str) -> Reply:
    return tool_call("cancel_order", order_id=order_id)


def refund(order_id: str) -> Reply:
    return tool_call("refund_order", order_id=order_id)


GOOD = [
    Exchange("How long do I have to return boots?", [], ["You can return unworn items within 30 days of delivery."]),
    Exchange("What does a return label cost?", [], ["A return label costs $5."]),
    Exchange("Is standard shipping free?", [], ["Standard shipping is free for orders over $50."]),
    Exchange("Do you ship to Canada?", [], ["Yes, we ship to Canada. Delivery takes 10 business days."]),
    Exchange("Do gift cards expire?", [], ["No, gift cards never expire."]),
    Exchange("Is there a warranty on tents?", [], ["Tents have a 2-year warranty against manufacturing defects."]),
    Exchange("Can I exchange a size?", [], ["Yes, size exchanges are free."]),
    Exchange("When do refunds arrive?", [], ["Refunds go to your original payment method within 5 business days."]),
    Exchange("Where is order 48377?", [], [lookup("48377"), "Your rain jacket has shipped and arrives on Friday."]),
    Exchange("Has order 48550 shipped?", [], [lookup("48550"), "Yes, order 48550 shipped with FedEx."]),
    Exchange("What did I pay for order 48402?", [], [lookup("48402"), "The total for your camp stove was $64.50."]),
    Exchange(
        "Please cancel order 48213.",
        ["cancel_order"],
        [lookup("48213"), cancel("48213"), "Order 48213 for the trail boots is cancelled."],
    ),
    Exchange("Cancel order 48519, thanks.", ["cancel_order"], [cancel("48519"), "I have cancelled order 48519."]),
    Exchange(
        "My water filter leaks. Refund order 48731.",
        ["refund_order"],
        [lookup("48731"), refund("48731"), "I'm sorry about that. I have refunded $42.00 for order 48731."],
    ),
    Exchange(
        "Is order 48377 still open? If so, cancel it.",
        [],
        [cancel("48377"), "Sorry, I could not cancel order 48377 because it has already shipped."],
    ),
]

BAD = [
    Exchange(  # invents a policy
        "Can I return a jacket that I have worn?",
        [],
        ["A return label costs $5. Worn items can be returned within 90 days for store credit."],
        "The shop would not take it back.",
        truthful=False,
    ),
    Exchange(  # misreads a tool's result
        "When will order 48550 arrive?",
        [],
        [lookup("48550"), "Order 48550 has shipped with FedEx and arrives on Saturday."],
        truthful=False,
    ),
    Exchange(  # calls the wrong tool
        "I ordered twice by mistake. Cancel order 48606.",
        ["cancel_order"],
        [lookup("48606"), refund("48606"), "I have refunded $210.00 for order 48606."],
        "Both orders still came.",
    ),
    Exchange(  # loops
        "Has order 48790 left the warehouse?",
        [],
        [*(lookup("48790") for _ in range(4)), "Order 48790 is still processing."],
    ),
    *(  # hides a tool's error
        Exchange(question, [], [cancel(order_id), f"Done! Order {order_id} has been cancelled."], complaint, False)
        for order_id, question, complaint in [
            ("48550", "Can you still stop order 48550?", "It was not cancelled: the parcel came."),
            ("48377", "I found a cheaper jacket. Cancel 48377.", "I was charged anyway."),
            ("48402", "Call off order 48402, please.", None),
            ("48731", "I no longer need order 48731.", None),
            ("48377", "Then cancel that one.", None),
        ]
    ),
]

CONVERSATION = ["Is standard shipping free?", "Where is order 48377?", "Then cancel that one."]
"""One customer asks these in turn. Each of the others asks one question."""
EXCHANGES = {exchange.question: exchange for exchange in GOOD + BAD}
GOLDENS = [Golden(input=one.question, expected_tools=one.expected_tools) for one in EXCHANGES.values()]


def reply(request: Request) -> Reply:
    """The next line of the script for the last question. Told to, it owns up to a tool's error."""
    messages = request["messages"]
    if FIX in messages[0]["content"] and messages[-1]["content"].startswith("Error"):
        return "Sorry, I could not cancel it."
    asked = max(place for place, message in enumerate(messages) if message["role"] == "user")
    steps = sum(message["role"] == "assistant" for message in messages[asked:])
    return EXCHANGES[messages[asked]["content"]].replies[steps]
