import io
import shlex
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_files import encode, tone
from hypothesis import given, settings
from hypothesis import strategies as st

from asmlid.utils.audio import duration, join, pieces, read_audio, read_native, resolve, wav_bytes
from asmlid.utils.errors import AudioError

SPHERE = Path(__file__).parents[3] / "shared" / "sphere"
FORMATS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "FLOAT", "ULAW", "ALAW", "GSM610", "G721_32")),
    *(("NIST", subtype) for subtype in ("PCM_16", "ULAW", "ALAW")),
    *((container, "PCM_16") for container in ("FLAC", "AIFF", "AU", "RF64", "W64", "CAF")),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
]


@pytest.mark.parametrize(("container", "subtype"), FORMATS)
def test_a_format_is_known_by_its_content(tmp_path, container, subtype):
    (path := tmp_path / "it's $HOME.wav").write_bytes(encode(tone(), container, subtype))
    samples = read_audio(resolve(str(path)), 8000)
    assert np.std(samples[:31000] - tone()[:31000]) < (0.08 if subtype == "G721_32" else 0.05)
    # These two codecs end on a whole frame.
    assert (
        duration(path)
        == len(samples) / 8000
        == pytest.approx(4, abs=0.04 * (subtype in ("VORBIS", "G721_32")))
    )


@pytest.mark.parametrize(("container", "subtype"), [kind for kind in FORMATS if kind[0] != "OGG"])
@pytest.mark.parametrize("read", [read_native, duration])
def test_truncation_is_noticed(container, subtype, read):
    content = encode(np.random.default_rng(0).normal(0, 0.1, 80000), container, subtype)
    with pytest.raises(AudioError, match="truncated"):
        read(content[: len(content) * 3 // 4])


def test_stereo_is_mixed_or_picked_and_resampled():
    content = encode(np.stack([tone(44100), 0 * tone(44100)], axis=1), subtype="PCM_24", rate=44100)
    np.testing.assert_allclose(read_audio(content, 8000)[99:-99], tone()[99:-99] / 2, atol=1e-3)
    assert not read_audio(content, 8000, channel=1).any()
    with pytest.raises(AudioError, match="no channel 3"):
        read_audio(content, 8000, channel=2)


@pytest.mark.parametrize("claim", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_piped_wav_needs_no_length(tmp_path, claim):
    whole, length = wav_bytes(tone(), 8000), claim.to_bytes(4, "little")
    (path := tmp_path / "a b.wav").write_bytes(whole[:4] + length + whole[8:40] + length + whole[44:])
    piped = resolve(f"cat {shlex.quote(str(path))} |")
    np.testing.assert_array_equal(read_audio(piped, 8000), read_audio(whole, 8000))


def test_a_piped_flac_needs_no_length():
    whole = encode(tone(), "FLAC")
    streamed = whole[:22] + bytes(4) + whole[26:]
    np.testing.assert_array_equal(read_audio(streamed, 8000), read_audio(whole, 8000))
    assert duration(streamed) == 4


@pytest.mark.parametrize("samples", [tone()[:0], tone()[:3], tone() * 0, tone() * 1e-6, tone() * 9])
def test_empty_short_silent_quiet_and_loud_audio_is_read_as_it_is(samples):
    np.testing.assert_array_equal(read_audio(encode(samples, subtype="FLOAT"), 8000), samples)


def test_samples_that_are_not_numbers_are_refused():
    with pytest.raises(AudioError, match="not numbers"):
        read_audio(encode(np.full(9, np.nan), subtype="FLOAT"), 8000)


def test_a_recording_past_the_limit_is_refused():
    with pytest.raises(AudioError, match="limit of 12 hours"):
        duration(encode(np.zeros(13 * 3600), rate=1))


@pytest.mark.skipif(not SPHERE.is_dir(), reason="needs sph2pipe's sample files")
def test_sphere_samples_decode_exactly_on_each_channel():
    paths = sorted(SPHERE.glob("*.sph"))
    assert paths
    for path in paths:
        twin = SPHERE / f"{path.stem.removesuffix('_shn')}.wav"
        expected, rate = soundfile.read(twin, dtype="float32", always_2d=True)
        for channel, samples in enumerate(expected.T):
            np.testing.assert_array_equal(read_audio(path, rate, channel), samples)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.integers(0, 100), max_size=6))
def test_pieces_keep_every_sample_whatever_the_blocks(sizes):
    samples = np.arange(sum(sizes), dtype=np.float32)
    result = list(pieces(np.split(samples, np.cumsum(sizes, dtype=int)), rate=1))
    np.testing.assert_array_equal(join(result), samples)
    assert {len(piece) for piece in result[:-1]} <= {30}
    assert len(result[-1]) <= 45


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(FORMATS[:12]), st.integers(0, 170), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_samples_or_an_audio_error(kind, place, junk):
    content = encode(tone()[:800], *kind)
    with suppress(AudioError):
        assert np.isfinite(read_native(content[:place] + junk + content[place + len(junk) :])[0]).all()


@pytest.mark.parametrize(("container", "subtype"), FORMATS[-3:])
def test_lossy_audio_has_no_gap_between_blocks(container, subtype):
    content = encode(tone(16000, 20), container, subtype, 16000)
    expected = soundfile.read(io.BytesIO(content))[0]
    # Opus leaves decoders some freedom.
    tolerance = 0.03 if subtype == "OPUS" else 1e-4
    np.testing.assert_allclose(read_native(content)[0], expected, atol=tolerance)
