"""The speech detector, on the demo's synthetic speech and on sounds made here."""

import numpy as np
import pytest
from commands import SPEECH

from asmlid.local.corpora.demo import speak_utterances
from asmlid.steps_py.speech import HISTORY_FRAMES, LOOK_AHEAD_FRAMES, STEP_FRAMES, speech_mask
from asmlid.utils.audio import pcm16, read_audio, resample
from asmlid.utils.speech import frame_count

RATE, SHIFT = 8000, 80
TIMES = np.arange(10 * RATE) / RATE
HISS = np.random.default_rng(0).normal(size=len(TIMES))


def sines(*frequencies):
    return sum(np.sin(2 * np.pi * hertz * TIMES) for hertz in frequencies)


def in_turn(values, seconds):
    return np.resize(values, 200)[(TIMES / seconds).astype(int)]


MELODY = in_turn([262, 330, 392, 523, 440, 349, 294], 0.3)
NOT_SPEECH = {
    "ringing": sines(440, 480) * (TIMES % 6 < 2),
    "busy": sines(425) * (TIMES % 0.7 < 0.35),
    "keys": sines(in_turn([697, 852, 941], 0.2), in_turn([1209, 1477], 0.2)) * (TIMES % 0.2 < 0.1),
    "fax": sines(1100) * (TIMES % 3.5 < 0.5),
    "music": sines(MELODY, 2 * MELODY, 3 * MELODY) * np.exp(-6 * (TIMES % 0.3)) + 0.3 * sines(131, 196),
    "hum": sines(50, 150, 250, 350),
    "hiss": HISS,
    "bursts": HISS * (0.02 + (TIMES % 0.9 < 0.3)),
    "offset": np.ones(len(TIMES)),
    "silence": np.zeros(len(TIMES)),
}


@pytest.fixture(scope="module")
def speech():
    """Voices that the detector was not trained on, at a mean square of 1, in whole steps."""
    said = np.concatenate([samples for _, _, samples in speak_utterances("de", "test", 2)])[: len(TIMES)]
    return said / said.std()


def mask_of(*parts):
    return speech_mask(np.concatenate(parts).astype(np.float32), RATE)


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_other_sounds_are_not_speech_alone_or_before_speech(speech, name):
    sound = NOT_SPEECH[name]
    assert not mask_of(sound).any()
    before, after = np.split(mask_of(sound, speech), 2)
    assert not before[:-20].any()
    assert np.mean(after == mask_of(speech)) > 0.95 and after.mean() > 0.8


@pytest.mark.parametrize(("name", "gain"), [("music", 0.3), ("hum", 1), ("hiss", 0.3), ("ringing", 1)])
def test_speech_is_found_over_other_sounds(speech, name, gain):
    sound = NOT_SPEECH[name]
    assert mask_of(speech + gain * sound / sound.std())[mask_of(speech)].mean() > 0.85


def test_a_loud_beep_is_left_out_and_hides_nothing(speech):
    mask = mask_of(100 * sines(1000)[: RATE // 2 - 160], speech)
    assert not mask[:48].any() and np.mean(mask[48:] == mask_of(speech)) > 0.95


def test_level_and_sample_rate_do_not_matter(speech):
    paused = np.concatenate([speech[: 4 * RATE], np.zeros(RATE), speech[4 * RATE :]]).astype(np.float32)
    expected = speech_mask(paused, RATE)
    assert not expected[430:470].any()
    for gain in (1e-5, 3e4):
        assert np.array_equal(speech_mask(gain * paused, RATE), expected)
    assert np.mean(speech_mask(pcm16(0.003 * paused) / np.float32(32768), RATE) == expected) > 0.97
    assert np.mean(speech_mask(resample(paused, RATE, 16000), 16000) == expected) > 0.99


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("length", [0, 1, 39, 40, 255, 319, 321, 679, 12345])
def test_any_length_gives_one_value_a_frame(rate, length):
    with np.errstate(all="raise", under="ignore"):
        mask = speech_mask(HISS[:length].astype(np.float32), rate)
    assert mask.dtype == bool and mask.shape == (frame_count(length, rate),) and not mask.any()


def test_an_excerpt_with_the_stated_context_gives_the_same_mask(speech):
    gate = TIMES % 3.3 < 0.8
    call = np.concatenate([NOT_SPEECH["music"] + speech * gate, speech * ~gate]).astype(np.float32)
    whole = speech_mask(call, RATE)
    assert 0.2 < whole.mean() < 0.8
    for first in range(0, len(whole), 3 * STEP_FRAMES):
        start, end = max(0, first - HISTORY_FRAMES), first + STEP_FRAMES + LOOK_AHEAD_FRAMES
        assert speech_mask(call[start * SHIFT : end * SHIFT], RATE)[first - start] == whole[first]


def test_real_speech_is_found():
    clips = sorted((SPEECH / "fleurs").glob("*/*.opus"))[::9]
    if not clips:
        pytest.skip("needs the speech sample")
    assert min(speech_mask(read_audio(clip, RATE), RATE).mean() for clip in clips) > 0.3
