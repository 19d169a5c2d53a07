from importlib.util import find_spec

import numpy as np
import pytest
from commands import ROOT, asmlid
from scipy.signal import correlate

from asmlid.steps_py import encoder
from asmlid.steps_py.network import lines
from asmlid.steps_py.network.examples import draw, read_sounds, write_examples, write_sounds
from asmlid.steps_py.network.filterbank import mel_matrix, normalise, power_spectrum
from asmlid.steps_py.network.learning import Pace, learn
from asmlid.steps_py.network.tdnn import NO_TARGET, Shape, initial_weights
from asmlid.steps_py.network.tokenizer import Network
from asmlid.tables import load_tokenizer
from asmlid.utils.audio import read_audio
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.audio_set import Clip, mask_file
from asmlid.utils.sets.tokenizer_dir import READY_MADE

CLIP = ROOT / "tests/model/format1/clip.flac"


@pytest.mark.parametrize("name", lines.CODECS)
def test_a_codec_changes_the_speech_but_keeps_it_in_step_with_its_targets(name):
    clean = read_audio(CLIP, 8000)[:16000]
    coded = lines.CODECS[name][0](clean)
    assert coded.shape == clean.shape and np.std(coded - clean) > 0.01 * np.std(clean)
    assert abs(correlate(coded, clean).argmax() - (len(clean) - 1)) <= 2


def test_a_room_decays_and_noise_is_mixed_as_asked():
    random, click = np.random.default_rng(0), np.eye(1, 8000, dtype=np.float32)[0]
    power = lines.reverberate(click, 0.6, -5, random) ** 2
    assert 10 * np.log10(power[0] / power[1:].sum()) == pytest.approx(-5, abs=0.1)
    assert 10 * np.log10(power[1:800].sum() / power[2401:3200].sum()) == pytest.approx(30, abs=1.5)
    added = lines.mix(click, lines.excerpt(lines.coloured_noise(1), 8000, random), 10) - click
    assert added @ added == pytest.approx(0.1, rel=1e-3)


def test_a_distorted_copy_has_other_rows_of_the_same_kind():
    network, samples, mask = (
        load_tokenizer(READY_MADE / "network"),
        read_audio(CLIP, 8000)[:8000],
        np.ones(100, bool),
    )
    clean = network(samples, 8000, mask)
    for seed in range(8):
        rows = network(samples, 8000, mask, np.random.default_rng(seed))
        assert (
            rows.shape[1] == clean.shape[1]
            and np.isfinite(rows).all()
            and not np.allclose(rows[:9], clean[:9])
        )


def clip_of(frames, folder, key="clip"):
    """Two seconds, of which the last frames count as speech."""
    read_audio(CLIP, 8000)[:16000].tofile(folder / "samples")
    (np.arange(200) >= 200 - frames).tofile(mask_file(folder / "samples"))
    return Clip(key, folder / "samples", 0, 16000, 8000)


class Clock:
    """A teacher whose rows give the frame that each is centred on."""

    stride = 4

    def __call__(self, piece):
        return np.arange(0, piece.mask.sum(), self.stride)[:, None]


@pytest.mark.parametrize("frames", [1, 2, 5, 150])
def test_examples_of_any_length_are_finite_and_their_two_targets_agree(frames, tmp_path):
    clips = [clip_of(frames, tmp_path, key) for key in ["labelled"] + 12 * ["not"]]
    write_sounds(sounds := tmp_path / "sounds", [CLIP])
    labels = {"labelled": np.arange(frames)}
    labelled, *others = write_examples(tmp_path / "examples", clips, labels, Clock(), sounds, seed=0)
    random = np.random.default_rng(frames)
    for other in others:
        features, states, _ = draw(other, 4, read_sounds(sounds), random)
        assert np.isfinite(features).all() and (states == NO_TARGET).all()
        features, states, taught = draw(labelled, 4, read_sounds(sounds), random)
        assert len(states) == len(features[::4])
        np.testing.assert_allclose(taught[:, 0], np.minimum(states, (frames - 1) // 4 * 4))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"adapt": True}, "needs something to learn from"),
        ({"adapt": True, "teacher": "encoder", "width": 64}, "keeps the ready-made one's `width`"),
        ({"sounds": "/no/such/folder"}, "no folder with audio files"),
        ({"sounds": str(ROOT / "conf")}, "no folder with audio files"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_launch(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        Network(**settings).check()


class Spectrum:
    """A teacher that can be learned in a moment: the shape of the clean spectrum."""

    stride = 4

    def __call__(self, piece):
        return normalise(power_spectrum(piece.samples, piece.mask) @ mel_matrix())[:: self.stride]


def test_a_network_learns_from_a_teacher_without_any_labels(tmp_path):
    write_sounds(sounds := tmp_path / "sounds", [])
    examples = write_examples(tmp_path / "examples", [clip_of(200, tmp_path)], {}, Spectrum(), sounds, seed=0)
    shape, pace = Shape(4, 11, (1,), gated=True), Pace(rate=0.04, batch_rows=192, jobs=1, round_seconds=1)
    weights = initial_weights(shape, 32, 32, 3, np.random.default_rng(0))
    weights |= {"pupil": np.zeros((32, 32), "f"), "pupil_bias": np.zeros(32, "f")}
    taught = learn(shape, weights, examples * 200, sounds, pace, (0, 1), seed=0)[0]
    before, after = (
        learn(shape, own, examples * 8, sounds, pace, (1, 1), seed=1)[1] for own in (weights, taught)
    )
    assert after < 0.3 * before


@pytest.mark.skipif(not all(map(find_spec, encoder.PYTORCH)), reason="the encoder extra is not installed")
def test_the_recipe_adapts_the_ready_made_network_to_audio_without_labels(corpus, tmp_path):
    for name in ("train", "calls"):
        (tmp_path / name).mkdir()
    for table in ("wav.scp", "utt2lang", "utt2spk"):
        rows = (corpus / "train" / table).read_text().splitlines(keepends=True)
        (tmp_path / "train" / table).write_text("".join(rows[::5]))
    (tmp_path / "calls/wav.scp").write_text(f"call {CLIP}\n")
    config, exp = tmp_path / "adapt.toml", tmp_path / "exp"
    config.write_text(
        'extends = "adapt"\n[tokenizers]\n'
        'encoder = { model = "openai/whisper-tiny", layer = 1, units = 2, weights = "float" }\n'
    )
    sets = ["--train", tmp_path / "train", "--acoustic", tmp_path / "calls"]
    done = asmlid("run", "--config", config, *sets, "--exp", exp, "--stop-stage", 3, "--nj", 1)
    assert "is the ready-made one, adapted on calls" in done.stderr
    adapted, ready_made = (load_tokenizer(folder / "network") for folder in (exp / "tokenizers", READY_MADE))
    assert adapted.inventory == ready_made.inventory and adapted.shape == ready_made.shape
    before, after = (network.weights["input"].ravel() for network in (ready_made, adapted))
    assert np.corrcoef(before, after)[0, 1] > 0.99 and not np.array_equal(before, after)
