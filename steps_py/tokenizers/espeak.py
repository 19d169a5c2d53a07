"""Phones from text, by eSpeak NG."""

import os
import re
import unicodedata
from functools import cache
from typing import Any

Word = tuple[str, ...]
"""A pronunciation."""

_ALIASES = {
    "en": "en-us", "english": "en-us", "fr": "fr-fr", "french": "fr-fr", "farsi": "fa", "armenian": "hy",
    "zh": "cmn", "chinese": "cmn", "mandarin": "cmn", "zh-hk": "yue", "cantonese": "yue", "no": "nb",
}  # fmt: skip
# eSpeak lists Thai, but spells its vowels in writing order, which cannot be aligned.
_UNUSABLE = {"th"}
_TONAL = {"cmn", "yue", "vi", "hak"}
# Some voices leave eSpeak's own ASCII names in their IPA.
_ASCII_NAMES = {
    "ts.": "ʈʂ",
    "s.": "ʂ",
    "r.": "ɽ",
    "nɡ": "ŋ",
    "S": "ʃ",
    "Z": "ʒ",
    "N": "ŋ",
    "A": "ɑ",
    ":": "ː",
}
_PHONE = re.compile(r"(t[sʃɕ]|d[zʒʑ]|ʈʂ|[^\W\d_ʰʲːᵝˈˌ])([ʰʲː\u0303]*)")


@cache
def _backend_class() -> Any:
    import espeakng_loader
    from phonemizer.backend import EspeakBackend

    os.environ["ESPEAK_DATA_PATH"] = espeakng_loader.get_data_path()
    EspeakBackend.set_library(espeakng_loader.get_library_path())
    return EspeakBackend


@cache
def voice_for(language: str) -> str | None:
    """eSpeak's voice for a locale such as `sv-SE` or a name such as `german`, if it has one."""
    voices = _backend_class().supported_languages()
    by_name = {name.split()[0].lower(): code for code, name in reversed(voices.items())}
    name = language.lower().replace("_", "-")
    for candidate in (name, name.partition("-")[0]):
        voice = _ALIASES.get(candidate) or (candidate if candidate in voices else by_name.get(candidate))
        if voice:
            return None if voice in _UNUSABLE else voice
    return None


def pronounce(sentences: list[str], voice: str) -> list[list[Word]]:
    """The words of each sentence; none if eSpeak had to read part of it as another language."""
    from phonemizer.separator import Separator

    backend = _backend_class()(voice, language_switch="keep-flags")
    separator = Separator(phone=" ", word="|")
    spoken = [" ".join(backend.phonemize([text], separator=separator, strip=True)) for text in sentences]
    return [[] if "(" in line else _words(line, voice) for line in spoken]


def _words(line: str, voice: str) -> list[Word]:
    words = (
        tuple(p for symbol in word.split() for p in plain_phones(symbol, voice)) for word in line.split("|")
    )
    return [word for word in words if word]


def plain_phones(symbol: str, voice: str) -> list[str]:
    """Drop tones and split diphthongs, so that the phones of different languages can be compared."""
    for name, ipa in _ASCII_NAMES.items():
        symbol = symbol.replace(name, ipa)
    if voice in _TONAL:
        # The third tone is written as the vowel ɜ, and aspiration as h.
        symbol = re.sub(r"(?<=.)h", "ʰ", re.sub(r"(?<=.)ɜ$", "", symbol))
    symbol = unicodedata.normalize("NFD", symbol).replace("c\u0327", "ç")
    symbol = re.sub(r"(.)\1", r"\1", re.sub("[\u0300-\u0302\u0304-\u036f]", "", symbol))
    return [letters + marks for letters, marks in _PHONE.findall(symbol)]
