"""Phone transcripts of a data dir's `text`, from the user's lexicon or from eSpeak."""

import string
from collections import Counter, defaultdict
from pathlib import Path

from asmlid.steps_py.tokenizers.espeak import Word, pronounce, voice_for
from asmlid.utils.errors import DataError
from asmlid.utils.files import read_rows
from asmlid.utils.sets.audio_set import AudioSet

Transcripts = dict[str, list[Word]]

_LEAST_EXAMPLES = 10


class Transcriber:
    """Turns the `text` of an imported set into words of phones, one language at a time."""

    def __init__(self, audio: AudioSet) -> None:
        self.audio = audio
        self.texts: dict[str, dict[str, str]] = defaultdict(dict)
        for key, text in audio.table("text").items():
            if text and key in audio.languages:
                self.texts[audio.languages[key]][key] = text

    def languages(self) -> list[str]:
        """Those that can be turned into phones, with the most transcribed speech first."""
        seconds = {
            name: sum(self.audio.speech_seconds[key] for key in rows) for name, rows in self.texts.items()
        }
        ranked = sorted(seconds, key=lambda name: (-seconds[name], name))
        return [name for name in ranked if self._lexicon(name) or voice_for(name)]

    def transcribe(self, language: str) -> Transcripts:
        """Leaves out the utterances that have a word without a pronunciation."""
        texts = self.texts[language]
        if lexicon := self._lexicon(language):
            looked_up = ([_look_up(word, lexicon) for word in text.split()] for text in texts.values())
            spoken = [words if all(words) else [] for words in looked_up]
        else:
            spoken = pronounce(list(texts.values()), str(voice_for(language)))
        return {key: words for key, words in zip(texts, spoken, strict=True) if words}

    def _lexicon(self, language: str) -> dict[str, Word]:
        """A language's own lexicon, or else the shared one if that has most of the language's words."""
        of_language, shared = self.audio.folder / f"lexicon.{language}.txt", self.audio.folder / "lexicon.txt"
        if of_language.exists():
            return read_lexicon(of_language)
        lexicon = read_lexicon(shared) if shared.exists() else {}
        known = [
            bool(_look_up(word, lexicon)) for text in self.texts[language].values() for word in text.split()
        ]
        return lexicon if 2 * sum(known) > len(known) else {}


def read_lexicon(path: Path) -> dict[str, Word]:
    """The first pronunciation of each word."""
    lexicon: dict[str, Word] = {}
    for number, word, phones in read_rows(path):
        if not phones:
            raise DataError(f"{path}:{number}: {word} has no phones")
        lexicon.setdefault(word, tuple(phones.split()))
    return {word.casefold(): phones for word, phones in lexicon.items()} | lexicon


def fold_rare_phones(transcripts: Transcripts, share: float) -> Transcripts:
    """Take the marks off phones with less than that share of the tokens, then drop those still too rare."""
    counts = Counter(phone for words in transcripts.values() for word in words for phone in word)
    least = max(_LEAST_EXAMPLES, share * counts.total())
    folded = {
        phone: phone if count >= least else phone.rstrip("ʰʲː\u0303") for phone, count in counts.items()
    }
    totals: Counter[str] = Counter()
    for phone, count in counts.items():
        totals[folded[phone]] += count
    kept = {phone: name for phone, name in folded.items() if totals[name] >= max(_LEAST_EXAMPLES, least / 4)}
    result = {}
    for key, words in transcripts.items():
        if mapped := [new for word in words if (new := tuple(kept[p] for p in word if p in kept))]:
            result[key] = mapped
    return result


def _look_up(word: str, lexicon: dict[str, Word]) -> Word:
    return lexicon.get(word) or lexicon.get(word.strip(string.punctuation).casefold(), ())
