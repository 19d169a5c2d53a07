"""Where the language changes."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_files import tone
from commands import asmlid

import asmlid as library
from asmlid.model.decisions import Candidates
from asmlid.model.timeline import find_stretches

FORMAT1 = Path(__file__).parent / "format1"


def times(spans):
    return [time for span in spans for time in (span.start, span.end)]


def test_a_stretch_inside_another_language_is_found_and_a_tone_is_left_out(model_dir, speech):
    es, en = speech["es"][-15 * 8000 :], speech["en"][: 20 * 8000]
    spans = library.load(model_dir).timeline(np.concatenate([tone(), es, en, es, tone(seconds=9), es]), 8000)
    assert [span.name for span in spans] == ["es", "en", "es", "es"]
    assert times(spans) == pytest.approx([4, 19, 19, 39, 39, 54, 63, 78], abs=2)
    assert library.load(model_dir).timeline(tone(), 8000) == []


def test_a_stretch_below_the_threshold_is_none(model_dir, speech, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", speech["de"][:16000], 8000)
    model = library.load(model_dir)
    probability = model.identify(path).probabilities["de"]
    assert [span.name for span in model.timeline(path, threshold=probability - 1e-3)] == ["de"]
    line = asmlid("identify", "--timeline", "--threshold", (1 + probability) / 2, model_dir, path).stdout
    assert line.split()[7::10] == ["none"]


def test_a_model_that_needs_the_whole_recording_names_it_as_identify_does():
    model = library.load(FORMAT1 / "model")
    assert {span.name for span in model.timeline(FORMAT1 / "clip.flac")} == {
        model.identify(FORMAT1 / "clip.flac").language
    }


class Evidence:
    """Stands for a model that has so many nats a second for the second of two languages."""

    def __init__(self, *runs):
        self.nats = np.concatenate([np.full(seconds, nats) for seconds, nats in runs])

    def score(self, stretches):
        seconds = np.array([last - first for first, last in stretches], float)
        # As calibration has it, evidence grows more slowly than length.
        odds = np.array([self.nats[first:last].mean() for first, last in stretches]) * seconds**0.8
        return np.column_stack([0 * odds, odds]), seconds


@pytest.mark.parametrize(("inner", "expected"), [((25, 0.4), [0, 30, 55]), ((3, 2.0), [0])])
def test_long_and_steady_evidence_makes_a_change_and_a_burst_does_not(inner, expected):
    evidence, candidates = Evidence((30, -1), inner, (30, -1)), Candidates(["es", "ja"], None, None, 0)
    starts = [first for first, _ in find_stretches(evidence, candidates, len(evidence.nats))]
    assert starts == pytest.approx(expected, abs=1)
