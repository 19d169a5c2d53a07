"""What a player plays is heard whole."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from audio_files import encode, pitches, tone, transcode, unseekable
from commands import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from asmlid.utils.audio import duration, open_audio, read_audio, read_native, sort_files
from asmlid.utils.audio.formats import RAW
from asmlid.utils.errors import AudioError

CASES = ROOT.parent / "shared/cases"
CONTAINERS = [
    *(("ipod", "aac"), ("adts", "aac"), ("mp4", "aac"), ("webm", "libopus"), ("matroska", "flac")),
    *(("asf", "wmav2"), ("mp3", "libmp3lame"), ("ogg", "libopus"), ("flac", "flac"), ("wav", "pcm_s16le")),
    *(("wav", "adpcm_ima_wav"), ("aiff", "pcm_s16be")),
]


@pytest.mark.parametrize("kind", CONTAINERS, ids="-".join)
def test_a_file_is_heard_whole_alone_and_joined_to_another(kind):
    first, second = (transcode(tone(16000, 2, pitch), *kind) for pitch in (440, 880))
    assert pitches(read_audio(first, 8000)) == [440] * 2
    assert pitches(read_audio(first + second, 8000)) == [440, 440, 880, 880]
    assert duration(first + second) == pytest.approx(4, abs=0.25)


@pytest.mark.parametrize("kind", [("mp3", "libmp3lame"), ("ogg", "libopus"), ("wav", "pcm_s16le")], ids=str)
def test_joined_files_may_differ_in_rate_and_channels(kind):
    stereo = np.column_stack([tone(48000, 2), tone(48000, 2)])
    content = transcode(stereo, *kind, 48000) + transcode(tone(16000, 2, 880), *kind)
    assert pitches(read_audio(content, 8000)) == pitches(read_audio(content, 8000, 1)) == [440, 440, 880, 880]


def test_joined_sphere_files_are_both_heard():
    content = encode(tone(seconds=1), "NIST") + encode(tone(16000, 1, 880), "NIST", "ULAW", 16000)
    assert pitches(read_audio(content, 8000)) == [440, 880]


@pytest.mark.parametrize("order", [1, -1])
def test_an_mp3_of_variable_bit_rate_needs_no_length(order):
    parts = [np.random.default_rng(0).normal(0, 0.2, 16000 * 2), np.zeros(16000 * 8)][::order]
    content = transcode(np.concatenate(parts), "mp3", "libmp3lame", piped=True, flags="+qscale")
    assert b"Xing" not in content and duration(content) == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize(
    "kind", [("webm", "libopus"), ("ogg", "libopus"), ("adts", "aac"), ("aiff", "pcm_s16be")], ids=str
)
def test_a_saved_stream_states_no_length_and_may_end_anywhere(kind):
    content = transcode(tone(16000, 8), *kind, piped=True)
    assert 4.5 < duration(content[: len(content) * 3 // 4]) < 6.5


@pytest.mark.parametrize("kind", [("webm", "libopus"), ("ipod", "aac"), ("asf", "wmav2")], ids=str)
def test_a_container_that_holds_much_less_than_it_states_is_refused(kind):
    content = transcode(tone(16000, 8), *kind)
    with pytest.raises(AudioError, match="truncated"):
        duration(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("kind", [("webm", "libopus"), ("ipod", "aac")], ids=str)
def test_a_muted_stretch_keeps_its_place(kind):
    content = transcode(tone(16000), *kind, pause=3)
    assert pitches(read_audio(content, 8000)) == [440, 440, 0, 0, 0, 440, 440]


def test_reading_a_plain_wav_does_not_load_ffmpeg(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(encode(tone()))
    code = f"import sys, pathlib, asmlid.utils.audio as a; a.read_audio(pathlib.Path({str(path)!r}), 8000)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'av' not in sys.modules"], check=True)


def test_the_pauses_of_amr_keep_their_place():
    speech, comfort_noise, nothing = b"\x3c" + bytes(31), b"\x44" + bytes(5), b"\x7c"
    assert duration(b"#!AMR\n" + speech * 50 + (comfort_noise + nothing * 9) * 10 + speech * 50) == 4


def test_speex_is_read():
    assert pitches(read_audio(Path(__file__).with_name("tone.spx"), 8000)) == [440] * 4


def test_opus_keeps_the_rate_it_was_made_from():
    samples, rate = read_native(encode(tone(), "OGG", "OPUS"))
    assert (len(samples), rate) == (32000, 8000)


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate"),
    [
        (".ulaw", "ULAW", 8000),
        (".ALAW", "ALAW", 8000),
        (".sln", "PCM_16", 8000),
        (".sln16", "PCM_16", 16000),
        (".gsm", "GSM610", 8000),
        (".g722", None, 16000),
    ],
)
def test_a_file_without_a_header_is_known_by_its_suffix(tmp_path, suffix, subtype, rate):
    content = encode(tone(rate), "RAW", subtype, rate) if subtype else transcode(tone(rate), "g722", "g722")
    (path := tmp_path / f"call{suffix}").write_bytes(content)
    assert pitches(read_audio(path, 8000)) == [440] * 4 and duration(path) == 4
    path.write_bytes(encode(tone(44100, 1, 880), rate=44100))
    assert pitches(read_audio(path, 8000)) == [880]


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_U8", "ULAW", "GSM610"])
def test_a_wav_goes_on_past_a_header_that_was_never_mended(subtype):
    whole = encode(tone(), subtype=subtype)
    place = whole.index(b"data") + 4
    stale = whole[:place] + (1300).to_bytes(4, "little") + whole[place + 4 :]
    np.testing.assert_array_equal(read_audio(stale, 8000), read_audio(whole, 8000))


@pytest.mark.parametrize(
    "tail", [b"LIST\0\x10\0\0" + b"x" * 4096, b"ID3\3" + b"x" * 4096, b"TAG" + bytes(125)]
)
def test_tags_after_a_wavs_data_are_not_heard(tail):
    assert duration(encode(tone()) + tail) == 4


def test_a_wav_that_falls_a_little_short_as_soxs_do_is_read():
    assert duration(encode(tone())[:-16]) == 3.999


@pytest.mark.parametrize("gain", [-1, -0.9])
def test_channels_that_cancel_are_still_heard(gain):
    content = encode(np.column_stack([tone(), gain * tone()]))
    np.testing.assert_allclose(read_audio(content, 8000), tone() * (1 - gain) / 2, atol=1e-4)


@pytest.mark.parametrize("name", ["list.m3u8", "list.wav", "list.ulaw"])
@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,{title}\n{target}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\n#{title}\nfile {target}\n",
    ],
)
def test_a_playlist_is_never_followed(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    Path("a.mp3").write_bytes(transcode(tone(16000), "mp3", "libmp3lame"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("a.mp3", f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"):
            for title, encoding in (("plain", "ascii"), ("Jörg", "utf-8"), ("Jörg", "latin-1")):
                Path(name).write_text(playlist.format(title=title, target=target), encoding)
                with pytest.raises(AudioError, match="playlist"):
                    read_audio(Path(name), 8000)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(("container", "suffix"), [("WAV", None), ("RAW", ".sln"), ("FLAC", None)])
def test_a_stream_that_cannot_seek_gives_the_same_samples(container, suffix):
    with open_audio(stream := unseekable(encode(tone(), container)), RAW.get(suffix)) as sound:
        blocks = sound.blocks(8000)
        first = next(blocks)
        assert container == "FLAC" or stream.tell() < 2000
        samples = np.concatenate([first, *blocks])
    np.testing.assert_array_equal(samples, read_audio(encode(tone(), container.replace("RAW", "WAV")), 8000))


def test_every_file_of_a_folder_is_accounted_for(tmp_path):
    calls, elsewhere = tmp_path / "calls", tmp_path / "elsewhere"
    audio = {
        "a.m4a": transcode(tone(16000, 1), "ipod", "aac"),
        "blob": transcode(tone(16000, 1), "mp3", "libmp3lame", piped=True),
        "broken.wav": b"",
        "cut.webm": transcode(tone(16000, 1), "webm", "libopus")[:30],
        "linked/b.dat": encode(tone()),
        "pbx.ulaw": b"\xff" * 800,
    }
    others = {
        ".hidden.wav": encode(tone()),
        "empty": b"",
        "list.m3u": b"a.m4a\n",
        "noise.bin": np.random.default_rng(0).bytes(50000),
        "project.sln": b"\r\nMicrosoft Visual Studio Solution File\r\n",
    }
    for folder in (calls, elsewhere):
        folder.mkdir()
    for name, target in {"linked": elsewhere, "loop": calls, "up": tmp_path, "zagain": elsewhere}.items():
        (calls / name).symlink_to(target)
    os.mkfifo(calls / "fifo.wav")
    for name, content in (audio | others).items():
        (calls / name).write_bytes(content)
    found = [[str(path.relative_to(calls)) for path in paths] for paths in sort_files(calls)]
    assert found == [sorted(audio), sorted([*others, "fifo.wav", "loop", "up", "zagain"])]


@pytest.mark.parametrize("kind", CONTAINERS, ids="-".join)
def test_a_damaged_file_gives_samples_or_an_audio_error(kind):
    content = transcode(tone(16000, 1), *kind)

    @settings(derandomize=True, deadline=None, max_examples=25, database=None)
    @given(st.integers(0, 700), st.binary(min_size=1, max_size=4), st.booleans())
    def check(place, junk, cut):
        with suppress(AudioError):
            damaged = content[:place] + junk + (b"" if cut else content[place + len(junk) :])
            assert np.isfinite(read_audio(damaged, 8000)).all()

    check()


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the sample files")
def test_real_files_have_their_right_lengths():
    lengths = {"vbr-starts-loud": 20, "cut-without-recoding": 19, "header-says-1s": 8, "inverted-stereo": 8}
    audio, others = sort_files(CASES)
    assert [path.name for path in others] == ["README.md"]
    for path in audio:
        samples = read_audio(path, 8000)
        assert (
            len(samples) / 8000 == pytest.approx(lengths.get(path.stem, 22), abs=0.2) and samples.std() > 0.05
        )
