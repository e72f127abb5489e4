"""The shop's side: a policy search and three tools. One decorator each is all the tracing they need."""

import re
from typing import Any

import spanscore

POLICIES = {
    "returns": "Unworn items can be returned within 30 days of delivery. A return label costs $5.",
    "refunds": "Refunds go back to the original payment method within 5 business days.",
    "shipping": "Standard shipping takes 3 to 5 business days and is free for orders over $50.",
    "abroad": "We ship to Canada and Mexico. International delivery takes 10 business days.",
    "cancelling": "An order can be cancelled at no charge until it has shipped.",
    "warranty": "Tents and backpacks have a 2-year warranty against manufacturing defects.",
    "gift-cards": "Gift cards never expire and cannot be exchanged for cash.",
    "exchanges": "Size exchanges are free, and the new size ships when the old one arrives.",
}

ORDERS: dict[str, dict[str, Any]] = {
    "48213": {"item": "trail boots", "status": "processing", "total": "$129.00"},
    "48377": {"item": "rain jacket", "status": "shipped", "carrier": "UPS", "arrives": "Friday"},
    "48402": {"item": "camp stove", "status": "delivered", "total": "$64.50"},
    "48519": {"item": "wool socks", "status": "processing", "total": "$18.00"},
    "48550": {"item": "headlamp", "status": "shipped", "carrier": "FedEx", "arrives": "Tuesday"},
    "48606": {"item": "sleeping bag", "status": "processing", "total": "$210.00"},
    "48731": {"item": "water filter", "status": "delivered", "total": "$42.00"},
    "48790": {"item": "trekking poles", "status": "processing", "total": "$75.00"},
}


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[a-z]{4,}", text.lower())}


@spanscore.retriever
def search_policies(query: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [
        {"id": name, "content": text, "score": len(_stems(query) & _stems(text))} for name, text in POLICIES.items()
    ]
    return sorted(found, key=lambda document: -document["score"])[:2]


def _order(order_id: str) -> dict[str, Any]:
    if order_id not in ORDERS:
        raise LookupError(f"there is no order {order_id}")
    return {"order_id": order_id, **ORDERS[order_id]}


@spanscore.tool
def lookup_order(order_id: str) -> dict[str, Any]:
    """Gets an order's status."""
    return _order(order_id)


@spanscore.tool
def cancel_order(order_id: str) -> dict[str, Any]:
    """Cancels an order that has not shipped."""
    order = _order(order_id)
    if order["status"] != "processing":
        raise ValueError(f"order {order_id} has already {order['status']}")
    return {**order, "status": "cancelled"}


@spanscore.tool
def refund_order(order_id: str) -> dict[str, Any]:
    """Pays back an order's total."""
    order = _order(order_id)
    return {"order_id": order_id, "item": order["item"], "refunded": order["total"]}


TOOLS = {tool.__name__: tool for tool in (lookup_order, cancel_order, refund_order)}
