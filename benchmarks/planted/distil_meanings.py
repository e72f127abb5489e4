"""Writes grounding/text/meanings.npz: a short vector for each common English stem, by which like words are told.

Each word is read alone by all-MiniLM-L6-v2 (Sentence Transformers, Apache-2.0), and the main components are kept.
The words are the whole ones of that model's vocabulary, and those of training/written.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from Stemmer import Stemmer
from tokenizers import Tokenizer

REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
ROOT = Path(__file__).resolve().parents[2]
WIDTH = 96


def main():
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json", revision=REVISION))
    tokenizer.no_padding()
    written = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("training/written/*.txt")))
    uses = Counter(re.findall(r"\b[a-z]{2,}\b", written))
    known = [tokenizer.id_to_token(number) for number in range(tokenizer.get_vocab_size())]
    words = [word for word, _ in uses.most_common()]
    words += [word for word in known if re.fullmatch("[a-z]{3,}", word)]
    stemmer, by_stem = Stemmer("english"), {}
    for word in words:
        by_stem.setdefault(stemmer.stemWord(word), word)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(
        hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx", revision=REVISION), options
    )
    by_length, found = defaultdict(list), {}
    for stem, word in by_stem.items():
        ids = tokenizer.encode(word).ids
        by_length[len(ids)].append((stem, ids))
    for alike in by_length.values():
        for start in range(0, len(alike), 128):
            stems, ids = zip(*alike[start : start + 128], strict=True)
            ids = np.array(ids)
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            found |= zip(stems, model.run(None, given)[0].mean(axis=1), strict=True)

    stems = sorted(found)
    vectors = np.array([found[stem] / np.linalg.norm(found[stem]) for stem in stems])
    vectors -= vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    # Evening out the components brings unrelated words near a likeness of 0.
    vectors = vectors @ (axes[:, -WIDTH:] / variances[-WIDTH:] ** 0.5)
    vectors = np.round(vectors / np.abs(vectors).max(axis=1, keepdims=True) * 31).astype(np.int8)
    target = ROOT / "scorer/spanscore_scorer/grounding/text/meanings.npz"
    np.savez_compressed(target, stems=np.frombuffer(" ".join(stems).encode(), np.uint8), vectors=vectors)
    print(f"{len(stems):,} stems, {target.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
