"""Attribute names: OpenTelemetry's GenAI conventions (v0.1.0), and our own for what they leave out."""

from typing import Literal

SCOPE = "spanscore"
"""The instrumentation scope of our spans."""

Kind = Literal["agent", "llm", "tool", "retriever", "step"]

OPERATION = "gen_ai.operation.name"
CHAT = "chat"
EMBEDDINGS = "embeddings"
RETRIEVAL = "retrieval"
EXECUTE_TOOL = "execute_tool"
INVOKE_AGENT = "invoke_agent"

AGENT_NAME = "gen_ai.agent.name"
CONVERSATION_ID = "gen_ai.conversation.id"

PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"

INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"

TOOL_NAME = "gen_ai.tool.name"
TOOL_DESCRIPTION = "gen_ai.tool.description"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
"""JSON text of the arguments by name."""
TOOL_RESULT = "gen_ai.tool.call.result"
"""JSON text of the result, so a string result is quoted."""

DATA_SOURCE = "gen_ai.data_source.id"
RETRIEVAL_QUERY = "gen_ai.retrieval.query.text"
RETRIEVAL_TOP_K = "gen_ai.retrieval.top_k"
RETRIEVAL_DOCUMENTS = "gen_ai.retrieval.documents"
"""JSON text: [{id?, score?, content}]. The conventions have no field for the text, so `content` is ours."""

ERROR_TYPE = "error.type"
USER_ID = "user.id"
SERVICE_VERSION = "service.version"

KIND = "spanscore.kind"
"""A `Kind`, on the spans of decorators and of `span()`."""
INPUT = "spanscore.input"
"""JSON text of the arguments by name, wherever no GenAI attribute holds them all."""
OUTPUT = "spanscore.output"
"""JSON text of the result, wherever no GenAI attribute holds it."""
CUT = "spanscore.cut"
"""The names of the attributes that hold only part of their value. Cut JSON is still valid JSON."""
INCOMPLETE = "spanscore.incomplete"
"""True when the application or the server left a stream before its end."""
CONTENT = "spanscore.content"
"""False when content capture is off."""
METADATA_PREFIX = "spanscore.metadata."
FEEDBACK_PREFIX = "spanscore.feedback."
"""`spanscore.feedback.NAME` is a number, a boolean or a label; `spanscore.feedback.NAME.comment` is free text."""
