"""Embed real text, search it by words, by vectors and by both, and report the recall of each kind of vector index.

The model, the ONNX form of all-MiniLM-L6-v2, is downloaded from Hugging Face on the first run.
To measure recall, some texts are held out of the dataset as queries. Their true neighbours come from NumPy.
"""

import argparse
import ast
import random
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import pilum
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 128
BATCH = 32
K = 10
KINDS = ["IVF_SQ", "IVF_RQ", "IVF_PQ"]
QUERIES = 100
SHOWN = 5
CANDIDATES = 50
SCORES = {"_score": "BM25", "_distance": "distance", "_relevance_score": "fused"}
SKIPPED_FOLDERS = {"site-packages", "dist-packages", "test", "idle_test"}


class Embedder:
    """Turns texts into vectors of length 1: the mean of their tokens' vectors."""

    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(MOST_TOKENS), Padding()
        self.tokenizer = tokenizer.compile()
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def __call__(self, texts: list[str]) -> np.ndarray:
        # Texts of like length share a batch, so that little of it is padding.
        order = np.argsort([len(text) for text in texts])
        batches = [[texts[at] for at in order[start : start + BATCH]] for start in range(0, len(texts), BATCH)]
        return np.concatenate([self.batch(batch) for batch in batches])[np.argsort(order)]

    def batch(self, texts: list[str]) -> np.ndarray:
        encoded = self.tokenizer.encode_batch(texts)
        ids, mask = np.array([one.ids for one in encoded]), np.array([one.attention_mask for one in encoded])
        tokens = self.session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums = (tokens * mask[:, :, None]).sum(axis=1)
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


def docstrings() -> Iterator[tuple[str, str]]:
    """The first paragraph of each docstring in Python's standard library, with the name of its package."""
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if SKIPPED_FOLDERS.intersection(parts):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                tree = ast.parse(path.read_bytes())
            except SyntaxError:
                continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                yield " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split()), parts[0]


def lines(paths: list[Path]) -> Iterator[tuple[str, str]]:
    """Each line of some files, with the name of its file."""
    for path in paths:
        try:
            yield from ((line.strip(), path.name) for line in path.read_text(encoding="utf-8-sig").splitlines())
        except (OSError, UnicodeDecodeError) as cause:
            sys.exit(f"cannot read {path} as UTF-8 text: {cause}")


def show_searches(dataset: pilum.Dataset, words: str, vector: np.ndarray, where: str) -> None:
    # A hybrid search fuses the best k of each side, so k is larger than the number of rows that are shown.
    nearest = {"column": "vector", "q": vector, "k": CANDIDATES}
    searches = {
        "Text": {"full_text_query": words},
        "Vector": {"nearest": nearest},
        "Hybrid": {"full_text_query": words, "nearest": nearest},
    }
    for name, search in searches.items():
        found = dataset.to_table(columns=["source", "text"], filter=where, limit=SHOWN, **search)
        print(f"\n{name} search for {words!r} where {where}")
        print("".join(f"{title:>10}" for title in SCORES.values()))
        for row in found.to_pylist():
            scores = ("-" if row.get(column) is None else f"{row[column]:.4f}" for column in SCORES)
            print("".join(f"{score:>10}" for score in scores), f" {row['source']:<14}{row['text'][:72]}")


def recall(dataset: pilum.Dataset, vectors: np.ndarray, queries: np.ndarray, where: str) -> str:
    passing = dataset.to_table(columns=["id"], filter=where)["id"].to_numpy()
    truth = passing[np.argsort(-queries @ vectors[passing].T, axis=1)[:, :K]]
    scanner = dataset.scanner(columns=["id"], filter=where, nearest={"column": "vector", "q": queries, "k": K})
    found = scanner.to_table()["id"].to_numpy().reshape(len(queries), -1)
    share = np.mean([np.isin(true, ids) for true, ids in zip(truth, found, strict=True)])
    return f"{share:.3f}" if "vector_idx" in scanner.profile()["indexes_used"] else f"{share:.3f} exact"


def report_recall(dataset: pilum.Dataset, vectors: np.ndarray, queries: np.ndarray, filters: list[str]) -> None:
    cells = {where: [f"{rows:>6}"] for where in filters if (rows := dataset.count_rows(where))}
    for kind in KINDS:
        dataset.create_index("vector", kind, metric="cosine", name="vector_idx")
        for where, row in cells.items():
            row.append(f"{recall(dataset, vectors, queries, where):>14}")

    print(f"\nRecall@{K} over {len(queries)} held-out texts")
    print(f"{'filter':<24}{'rows':>6}", *(f"{kind:>14}" for kind in KINDS), sep="")
    for where, row in cells.items():
        print(f"{where:<24}", *row, sep="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="UTF-8, a text on each line (default: Python's docstrings)")
    parser.add_argument("--query", default="read a compressed archive", help="a text to search for")
    parser.add_argument("--rows", type=int, default=8000, help="the most texts to store (default: %(default)s)")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the dataset in")
    options = parser.parse_args()

    sources = {text: source for text, source in (lines(options.files) if options.files else docstrings()) if text}
    texts = random.Random(0).sample(list(sources), min(len(sources), max(options.rows, 0) + QUERIES))
    if len(texts) < 2 * QUERIES:
        sys.exit(f"there are {len(texts)} different texts, and measuring recall needs {2 * QUERIES}")
    print(f"Embedding {len(texts)} texts with {MODEL}")
    embed = Embedder()
    queries, vectors = np.split(embed(texts), [QUERIES])
    texts = texts[QUERIES:]
    table = pa.table(
        {
            "id": np.arange(len(texts)),
            "source": [sources[text] for text in texts],
            "words": [len(text.split()) for text in texts],
            "text": texts,
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
        }
    )

    with tempfile.TemporaryDirectory() as scratch:
        dataset = pilum.write_dataset(table, options.keep or Path(scratch) / "texts.pilum")
        dataset.create_index("vector", "IVF_SQ", metric="cosine")
        dataset.create_scalar_index("text", "INVERTED")
        for where in ["true", "words <= 6"]:
            show_searches(dataset, options.query, embed([options.query])[0], where)

        # The ids are in random order. The length and the source of a text say something of its vector.
        filters = ["true", "id % 2 = 0", "id % 5 = 0", "words >= 12", "source < 'd'", "id % 100 = 0"]
        report_recall(dataset, vectors, queries, filters)


if __name__ == "__main__":
    main()
