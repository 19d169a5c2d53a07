"""The demo corpus: the twelve LRE96 languages, spoken by eSpeak NG."""

import tomllib
import zlib
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from asmlid.local.corpora.splits import choose_languages, write_sets
from asmlid.local.corpora.synthesis import RATE, Synthesizer, open_synthesizer, telephone
from asmlid.utils.audio import join, wav_bytes
from asmlid.utils.datadir import DataDir, Utterance, file_entry
from asmlid.utils.files import atomic
from asmlid.utils.progress import progress, say

LANGUAGES = ("ar", "de", "en", "es", "fa", "fr", "hi", "ja", "ko", "ta", "vi", "zh-CN")
# eSpeak's voice variants are the speakers. Each speaks every language, so a voice gives none away.
SPEAKERS = {
    "train": ("m1", "f1", "m2", "f2", "m3", "f3", "Andy", "linda", "david", "steph"),
    "test": ("m4", "f4", "m6", "f5", "m7", "Annie", "john", "belinda"),
}
_ESPEAK_NAMES = {"en": "en-us", "zh-CN": "cmn"}
_LEAST_SECONDS = 6
# An utterance begins and ends with up to this much silence.
_EDGE_SECONDS = 0.35


def prepare_demo(
    out_dir: Path,
    *,
    languages: Sequence[str] = (),
    train_utterances: int = 20,
    test_utterances: int = 8,
    test_seconds: float | None = None,
) -> dict[str, Path]:
    """Write `train` and `test`, with that many utterances a language, and return the two folders.

    With `test_seconds`, each trial is a stretch of just that length, and has no text.
    """
    say("The demo's speech is synthetic (eSpeak NG). Its error rates say nothing about real speech.")
    sets = {"train": DataDir(), "test": DataDir()}
    for language in progress(choose_languages(LANGUAGES, languages), "Speaking"):
        for part, size in (("train", train_utterances), ("test", test_utterances)):
            spoken = speak_utterances(language, part, size)
            if part == "test" and test_seconds:
                spoken = _stretches(language, size, test_seconds)
            for number, (speaker, text, samples) in enumerate(spoken):
                key = f"{speaker}-{language}-{number:04d}"
                path = out_dir.resolve() / "audio" / f"{key}.wav"
                _write_if_changed(path, wav_bytes(samples, RATE))
                sets[part].recordings[key] = file_entry(path)
                sets[part].utterances.append(Utterance(key, key, speaker, language, text=text))
    return write_sets(sets, out_dir)


def speak_utterances(
    language: str, part: str, size: int, seconds: float = _LEAST_SECONDS
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield the speaker, text and samples of `size` utterances, each at least `seconds` long."""
    rng = np.random.default_rng(zlib.crc32(f"{language} {part}".encode()))
    pool = sentences(language, part)
    script = (pool[index] for _ in count() for index in rng.permutation(len(pool)))
    with open_synthesizer() as synthesizer:
        for number in range(size):
            speaker = SPEAKERS[part][number % len(SPEAKERS[part])]
            voice = f"{_ESPEAK_NAMES.get(language, language)}+{speaker}"
            yield speaker, *_speak(synthesizer, voice, script, seconds, rng)


def sentences(language: str, part: str) -> list[str]:
    """A language's sentences for `train` or for `test`. The two share none."""
    book = tomllib.loads(Path(__file__).with_name("demo_sentences.toml").read_text(encoding="utf-8"))
    lines = book[language].splitlines()
    cut = len(lines) * 2 // 3
    return lines[:cut] if part == "train" else lines[cut:]


def _stretches(language: str, size: int, seconds: float) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each starts at a random place, so that trials of one sentence differ."""
    rng, length = np.random.default_rng(zlib.crc32(language.encode())), round(seconds * RATE)
    for speaker, _, samples in speak_utterances(language, "test", size, seconds + 2 * _EDGE_SECONDS):
        edge = int(_EDGE_SECONDS * RATE)
        start = rng.integers(edge, max(len(samples) - edge - length, edge) + 1)
        yield speaker, "", samples[start : start + length]


def _speak(
    synthesizer: Synthesizer, voice: str, script: Iterator[str], seconds: float, rng: np.random.Generator
) -> tuple[str, np.ndarray]:
    def pause() -> np.ndarray:
        return np.zeros(int(rng.uniform(0.1, _EDGE_SECONDS) * RATE), np.float32)

    words_per_minute, pitch = int(rng.integers(145, 200)), int(rng.integers(35, 66))
    said, blocks = [], [pause()]
    while sum(map(len, blocks)) < seconds * RATE:
        said.append(next(script))
        blocks += [synthesizer.speak(said[-1], voice, words_per_minute, pitch), pause()]
    return " ".join(said), telephone(join(blocks), rng)


def _write_if_changed(path: Path, content: bytes) -> None:
    """Keep the time stamp of unchanged audio, by which the recipe knows that its work is still good."""
    if not path.exists() or path.read_bytes() != content:
        with atomic(path) as temporary:
            temporary.write_bytes(content)
