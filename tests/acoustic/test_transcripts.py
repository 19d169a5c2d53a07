import pytest
from commands import asmlid, edit, write_config

from asmlid.steps_py.tokenizers.espeak import plain_phones, pronounce, voice_for
from asmlid.utils.sets.tokenizer_dir import read_units


@pytest.mark.parametrize(
    ("language", "voice"),
    [("en", "en-us"), ("German", "de"), ("zh-CN", "cmn"), ("zh_HK", "yue"), ("sv-SE", "sv"), ("kab", None)],
)
def test_voices_are_found_by_locale_or_name(language, voice):
    assert voice_for(language) == voice


@pytest.mark.parametrize(
    ("symbol", "voice", "phones"),
    [
        ("aɪ", "en-us", "a ɪ"),
        ("ts.h", "cmn", "ʈʂʰ"),
        ("onɡɜ", "cmn", "o ŋ"),
        ("ɜː", "en-us", "ɜː"),
        ("t̪", "hi", "t"),
    ],
)
def test_phones_are_made_comparable(symbol, voice, phones):
    assert plain_phones(symbol, voice) == phones.split()


def test_a_sentence_in_a_script_that_espeak_cannot_read_is_left_out():
    assert pronounce(["ねこ", "猫"], "ja") == [[("n", "e", "k", "o")], []]


def test_a_users_lexicon_serves_a_language_that_espeak_does_not_know(own_corpus, tmp_path):
    data = own_corpus / "train"
    edit(data / "utt2lang", lambda lines: [line.replace(" es", " qaa") for line in lines])
    words = {
        w for line in (data / "text").read_text().splitlines() if "-es-" in line for w in line.split()[1:]
    }
    entries = (f"{word} {' '.join(f'P{ord(c)}' for c in word.lower() if c.isalpha())}\n" for word in words)
    (data / "lexicon.txt").write_text("".join(entries))
    config = write_config(tmp_path / "c.toml", '[tokenizers.api]\nlanguages = ["qaa"]')
    asmlid(
        "run",
        "--train",
        data,
        "--exp",
        tmp_path / "out",
        "--config",
        config,
        "--systems",
        "api-svm",
        "--stop-stage",
        2,
    )
    assert {"qaa_P97", "qaa_P101"} < set(read_units(tmp_path / "out/tokenizers/api"))
