"""Train the built-in kinds of cue: python -m models.rebuild_cues DATA. It takes a few minutes.

It never reads the sentences in benchmarks/sentences, or the rows that `is_held_out` picks.
"""

import csv
import sys
import zlib
from pathlib import Path

import joblib
import numpy as np
from safetensors.numpy import save_file
from scipy import sparse
from sklearn.svm import SVC

from streamemo.events import CUE_KINDS
from streamemo.files import cache_folder
from streamemo.words.cue_classifier import N_BUCKETS, WordLists, likeness, pieces, plain_words
from streamemo.words.sentence_encoder import load_sentence_encoder

HERE = Path(__file__).parent
LISTS = (HERE / "sentences/offensive-words.txt").read_text("utf-8")
PENALTY, LIST_WEIGHT = 1.5, 0.5
# Chosen on benchmarks/sentences/tuning.tsv as Whisper hears it, and on the service calls. That of
# abuse was chosen on folds of the training rows.
THRESHOLDS = {"manager": 0.15, "cancel": -0.05, "legal": -0.15, "abuse": 0.16, "angry": -0.2}
N_ORDINARY = 1200
TENTHS_TRAINED_ON = {"banking77": 1, "convabuse": 7}


def tenth(text):
    return zlib.crc32(text.lower().encode()) % 10


def is_held_out(corpus, text):
    return tenth(text) >= TENTHS_TRAINED_ON[corpus]


def read_sentences(path):
    """Each with its set of kinds."""
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines()]
    return [(text, set(labels.split(",")) - {"none"}) for labels, text in rows]


def read_corpus(data, corpus):
    with (data / "text" / f"{corpus}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def training_set(data):
    """A row of ConvAbuse on which its raters were evenly split teaches nothing."""
    rows = [row for path in sorted(HERE.glob("sentences/*.tsv")) for row in read_sentences(path)]
    rows += [(word.strip("*"), {"abuse"}) for word in LISTS.splitlines()[2].split()]
    for row in read_corpus(data, "banking77"):
        if not is_held_out("banking77", row["text"]):
            rows.append(
                (row["text"], {"cancel"} if row["intent"] == "terminate_account" else set())
            )
    for row in read_corpus(data, "convabuse"):
        if not is_held_out("convabuse", row["text"]) and float(row["share_abusive"]) != 0.5:
            rows.append((row["text"], {"abuse"} if float(row["share_abusive"]) > 0.5 else set()))
    return [(words, kinds) for text, kinds in rows if (words := plain_words(text))]


def encode(sentences):
    path = cache_folder() / "sentence-meanings.joblib"
    known = joblib.load(path) if path.exists() else {}
    texts = [" ".join(words) for words in sentences]
    known |= {text: load_sentence_encoder()(text) for text in set(texts) - set(known)}
    joblib.dump(known, path)
    return np.array([known[text] for text in texts])


def features(sentences):
    """Their meanings; their pieces and word lists side by side; and each piece's rarity."""
    found = [pieces(words) for words in sentences]
    columns = np.concatenate(found)
    rarities = np.log((len(found) + 1) / (np.bincount(columns, minlength=N_BUCKETS) + 1)) + 1
    values = np.concatenate([rarities[each] / np.linalg.norm(rarities[each]) for each in found])
    starts = np.cumsum([0, *map(len, found)])
    letters = sparse.csr_array((values, columns, starts), (len(found), N_BUCKETS))
    lists = LIST_WEIGHT * np.array(list(map(WordLists(LISTS), sentences)))
    return encode(sentences), sparse.hstack([letters, lists], "csr"), rarities


def in_int8(meanings):
    return np.round(127 * meanings / np.abs(meanings).max(axis=1, keepdims=True)).astype(np.int8)


def train(rows):
    meanings, letters, rarities = features([words for words, _ in rows])
    kernel = likeness(meanings, meanings) + (letters @ letters.T).toarray()
    weights, biases = np.zeros((len(rows), len(CUE_KINDS))), []
    for place, kind in enumerate(CUE_KINDS):
        svm = SVC(C=PENALTY, kernel="precomputed").fit(kernel, [kind in kinds for _, kinds in rows])
        weights[svm.support_, place] = svm.dual_coef_[0]
        biases.append(svm.intercept_[0] - THRESHOLDS[kind])
    linear, is_support = letters.T @ weights, weights.any(axis=1)
    numbers = {
        "support_weights": weights[is_support],
        "piece_weights": linear[:N_BUCKETS],
        "list_weights": LIST_WEIGHT * linear[N_BUCKETS:],
        "rarities": rarities,
        "biases": np.array(biases),
    }
    sample = np.random.default_rng(0).permutation(len(rows))[:N_ORDINARY]
    vectors = {"support": in_int8(meanings[is_support]), "ordinary": in_int8(meanings[sample])}
    return vectors | {
        name: np.ascontiguousarray(each, np.float16) for name, each in numbers.items()
    }


if __name__ == "__main__":
    metadata = {"kinds": " ".join(CUE_KINDS), "lists": LISTS}
    save_file(train(training_set(Path(sys.argv[1]))), HERE / "cues.safetensors", metadata)
