"""What the applications share. Importing it switches off every library's telemetry, and all but loopback."""

import os
import sys

URL = os.environ["SHOP_MODEL"]
INSTRUCTIONS = "You answer for a shop."
ROUTING = "You route requests."
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
FUNCTION = {"name": "lookup_order", "description": "Finds an order.", "parameters": SCHEMA}
SCENARIOS = {}
LOOKED_UP = set()

os.environ |= {
    "OPENAI_API_KEY": "key",
    "OPENAI_BASE_URL": f"{URL}/v1",
    "OPENAI_API_BASE": f"{URL}/v1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "key",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "NO_GCE_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "true",
    "LITELLM_LOCAL_BLOG_POSTS": "true",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "NO_PROXY": "*",
    "HOME": os.getcwd(),  # noqa: PTH109
}


def _only_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise ConnectionRefusedError(f"The applications may reach only the loopback model, not {host}.")


sys.addaudithook(_only_loopback)


def lookup_order(order_id: str) -> dict:
    """Finds an order."""
    LOOKED_UP.add(order_id)
    return {"order_id": order_id, "status": "shipped", "carrier": "DHL", "total_dollars": 42.50}


def record_of(question):
    """The same facts as a document."""
    order = question.split()[-1].rstrip("?")
    return f"Order {order} has shipped with DHL. Its total is 42.50 dollars."


def scenario(function=None, **expected):
    """Marks a function from a question to an answer. `expected` is how its case differs from that of a tool loop."""

    def register(function):
        SCENARIOS[function.__name__] = function, expected
        return function

    return register(function) if function else register
