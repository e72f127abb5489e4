"""What the API takes. docs/server.md states these.

It answers 503 over 64 requests at once or 128 MiB of them, over 64 unfinished runs or 512 MiB of them, and while the
database is busy. Four runs are scored at once, and JSON may nest 64 deep. Other errors: 409 if the run is not done, its
id is taken, the collection cannot be used or the judge has stopped; 415 for other than plain application/json; 424 if
the simulated user gave no usable reply.
"""

MIB = 2**20

MAX_BODY_BYTES = 32 * MIB
MAX_DEPTH = 64
MAX_VALUES = 2_000_000
MAX_ATTEMPTS_A_REQUEST = 10_000
MAX_ATTEMPTS_A_RUN = 100_000
MAX_TURNS = 1000
MAX_WAIT_SECONDS = 30

MAX_REQUESTS_AT_ONCE = 64
MAX_BUFFERED_BYTES = 4 * MAX_BODY_BYTES
DATABASE_SECONDS = 30
"""How long a request waits for the database. A run that has been accepted waits for as long as it takes."""

MAX_UNFINISHED_RUNS = 64
MAX_UNFINISHED_BYTES = 512 * MIB
OPEN_SECONDS = 600
"""How long a run waits for its next part."""
