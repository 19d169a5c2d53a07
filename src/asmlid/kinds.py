"""Every kind of part, by the name that configurations use. A kind is imported only when it is wanted."""

from importlib import import_module
from typing import Any

from asmlid.utils.config.load import unknown
from asmlid.utils.errors import ConfigError

KINDS = {
    "tokenizer": {
        "api": "steps_py.tokenizers.api:Api",
        "asm": "steps_py.tokenizers.asm:Asm",
        "pasm": "steps_py.tokenizers.pasm:Pasm",
        "codebook": "steps_py.tokenizers.quantisers:Codebook",
        "ubm": "steps_py.tokenizers.quantisers:Ubm",
        "fenon": "fenon:Fenon",
        "network": "steps_py.network.tokenizer:Network",
        "encoder": "steps_py.encoder.tokenizer:Encoder",
        "extractor": "steps_py.ivector.extractor:Extractor",
        "dnn-extractor": "steps_py.ivector.dnn:DnnExtractor",
        "xvector": "steps_py.xvector.tokenizer:Xvector",
        "external": "local.external:External",
    },
    # A system that names no vectorizer gets the first that fits its other two parts.
    "vectorizer": {
        "counts": "local.vectorizers.counts:Counts",
        "expected": "steps_py.hmm.expected_counts:ExpectedCounts",
        "symbols": "local.vectorizers.symbols:Symbols",
        "soft": "local.backends.cooccurrence:SoftSupervectors",
        "normalised": "local.vectorizers.vectors:Normalised",
        "unchanged": "local.vectorizers.vectors:Unchanged",
        "statistics": "steps_py.ubm_statistics:UbmStatistics",
    },
    # Likewise for a system that names no classifier.
    "classifier": {
        "ridge": "local.backends.ridge:BalancedRidge",
        "svm": "local.backends.svm:PairwiseSvm",
        "count-ridge": "local.backends.count_ridge:CountRidge",
        "ngram": "local.backends.ngram_lm:NgramClassifier",
        "multigram": "local.backends.multigram:MultigramClassifier",
        "gmm": "local.backends.gmm:AdaptedGmms",
        "logistic": "steps_py.ivector.logistic:KaldiLogistic",
    },
}

PAIRS = {
    "soft": {"vectorizer": "soft", "classifier": "ridge"},
    "gmm": {"vectorizer": "statistics", "classifier": "gmm"},
    "ivector": {"vectorizer": "unchanged", "classifier": "logistic"},
    "lattice": {"vectorizer": "expected", "classifier": "count-ridge"},
    "external": {},
} | {name: {"classifier": name} for name in KINDS["classifier"] if name != "gmm"}
"""What a system's `kind` is short for."""


def kind_class(role: str, name: object) -> Any:
    """The class of a tokenizer, vectorizer or classifier."""
    if not isinstance(name, str) or name not in KINDS[role]:
        raise ConfigError(unknown(f"kind of {role}", str(name), KINDS[role]))
    module, _, attribute = KINDS[role][name].partition(":")
    return getattr(import_module(f"asmlid.{module}"), attribute)


def kind_name(role: str, part: object) -> str:
    """The name under which a part's class is listed."""
    place = f"{type(part).__module__.removeprefix('asmlid.')}:{type(part).__name__}"
    return next(name for name, listed in KINDS[role].items() if listed == place)
