"""The limits on what is received or imported. docs/collector.md states the main ones.

Sizes hold before and after decompression, and in JSON the fields are counted as brackets and commas. The rarer cases:
- a gRPC call that waits over 4 s to be read gets UNAVAILABLE. A message that takes over 60 s, or a burst of over 256
  calls that the server has not taken up, gets CANCELLED. Senders retry both;
- resources and scopes that, repeated for each of their records, would exceed both 256 MiB and 16 times the request get
  400, as does one of them that is nested too deeply (about 30 maps or 45 arrays);
- a value that is cut stays valid JSON, is named in the record's spanscore.cut, and is reported as a warning;
- a span is rejected if an id is of the wrong length, its own or its trace's is zero, or a time is after the year 2262.
  A log record with an invalid id is stored with no trace;
- invalid UTF-8 and half a surrogate pair become U+FFFD. Bytes are stored as base64, NaN and infinities as text, and a
  JSON intValue past 64 bits as a double. Of two values under one key, the later is stored;
- JSON ids are hex in either case, or base64 as a stock protobuf printer writes them, whose enum names are read too.

The limits bound memory however many senders there are, apart from each connection's buffers. JSON with a bare NaN or
half a surrogate pair takes about twice the memory of other JSON.
"""

from spanscore_collector.otlp.decode import BadRequest

MIB = 2**20

MAX_REQUEST_BYTES = 64 * MIB
"""Before and after decompression. The size that the OTLP specification advises."""

BODY_SECONDS = 60
"""How long a request may take to arrive."""

MAX_RECORDS = 600_000
MAX_FIELDS = 4_000_000
"""In one request over the network. 64 MiB of 2 KB spans is 30,000 records and 2 million fields."""

MAX_VALUE_BYTES = 4 * MIB
"""Of one attribute or log body: about a million tokens. A longer one is cut and marked."""

MAX_MESSAGE_DEPTH = 100
"""Protobuf's own limit. A map in a value takes three levels and an array two, so 30 nested values always fit."""

TOO_DEEP = "values nested too deeply (30 levels always fit)"


class TooLarge(BadRequest):
    def __init__(self, limit: int = MAX_REQUEST_BYTES) -> None:
        super().__init__(f"a request may be at most {limit // MIB} MiB, also after decompression; use smaller batches")


class TooMany(BadRequest):
    def __init__(self, limit: str) -> None:
        super().__init__(f"a request may hold at most {limit}; use smaller batches")
