"""The trained claim checker: a pretrained base, our adapter, and ONNX Runtime. training/README.md is its model card."""

IDENTITY = "deberta-v3-base+adapter-a26974d07b"
"""Ends with the start of the adapter's SHA-256, so that other weights make other scores."""

KNOWN_MISSES = (
    "Local faithfulness misses about 1 in 4 wrong answers (more in long prose) and fails 1 in 10 right ones; "
    "--judge MODEL names a judge."
)
