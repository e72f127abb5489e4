"""Finds the pretrained base: in the folder that the user names, in Hugging Face's cache, or by one download."""

import hashlib
import os
import sys
from pathlib import Path

from spanscore.errors import SpanscoreError

REPOSITORY = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
REVISION = "6f5cf0a2b59cabb106aca4c287eed12e357e90eb"
CHECKSUMS = {
    "tokenizer.json": "05402ffae6dd382a8491b1d29bfc139bec5d332662e86a026f433ce54c25c202",
    "model.safetensors": "06d6fd89edd4f97816831626daafbdb0b029cf63bae8edc0bccab1d64e2e7707",
}
FOLDER_VARIABLE = "SPANSCORE_MODEL_DIR"
_MEGABYTES = 380


class ModelUnavailable(SpanscoreError):
    pass


def find_base(*, again: bool = False) -> Path:
    """The folder of its files, which have been checked. `again` downloads a damaged file anew."""
    named = os.environ.get(FOLDER_VARIABLE)
    for name, checksum in CHECKSUMS.items():
        path = Path(named).expanduser() / name if named else _from_hub(name)
        if again and not named and _checksum(path) != checksum:
            path = _from_hub(name, anew=True)
        if _checksum(path) != checksum:
            raise ModelUnavailable(f"{path} is damaged, or is not the file of {REPOSITORY}")
    return path.parent


def _checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelUnavailable(f"cannot read {path}: {error.strerror}") from error


def _from_hub(name: str, *, anew: bool = False) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str) and not anew:
        return Path(cached)
    if constants.HF_HUB_OFFLINE:
        raise ModelUnavailable("it is not downloaded, and HF_HUB_OFFLINE is set")
    if name == next(iter(CHECKSUMS)):
        notice = f"Downloading the model that checks faithfulness, once: {REPOSITORY} ({_MEGABYTES} MB, MIT licence)."
        print(notice, "None of your data is sent.", file=sys.stderr)
    was_disabled, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        return Path(hf_hub_download(REPOSITORY, name, revision=REVISION, token=False, force_download=anew))
    except Exception as error:  # each release of the client raises its own HTTP library's errors
        raise ModelUnavailable(f"the download from {constants.ENDPOINT} failed ({type(error).__name__})") from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = was_disabled
