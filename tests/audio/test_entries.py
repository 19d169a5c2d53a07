"""What Kaldi reads in a wav.scp is read here."""

import io
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_files import encode, pitches, tone

from asmlid.utils.audio import duration, entry_files, read_audio, read_blocks, resolve
from asmlid.utils.errors import AudioError
from asmlid.utils.kaldi.install import kaldi_binary


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    Path("a.wav").write_bytes(encode(tone()))
    Path("b c.wav").write_bytes(encode(tone(seconds=2, pitch=880)))
    Path("call.sph").write_bytes(encode(np.column_stack([tone(), tone(pitch=880)]), "NIST", "ULAW"))


def heard(entry):
    return pitches(read_audio(resolve(entry), 8000))


def test_an_entry_of_kaldis_archive_is_read_alone():
    Path("in.scp").write_text("a a.wav\nb b c.wav\nc a.wav\n")
    subprocess.run([kaldi_binary("wav-copy"), "scp:in.scp", "ark,scp:x.ark,x.scp"], check=True)
    entries = Path("x.scp").read_text().split()[1::2]
    assert [heard(entry) for entry in entries] == [[440] * 4, [880] * 2, [440] * 4]
    with pytest.raises(AudioError, match=r"x\.ark:7: no WAV file starts"):
        heard("x.ark:7")
    Path("b c.wav").rename("12:30")
    assert heard("12:30") == [880] * 2


@pytest.mark.parametrize(
    "entry",
    [
        "cat a.wav /dev/zero | head -c 64044 |",
        "(cat a.wav /dev/zero | head -c 64044) |",
        "cat a.wav /dev/zero | head -c 64044 >b.wav && cat b.wav |",
        "(trap '' PIPE; cat a.wav /dev/zero) | head -c 64044 |",
    ],
)
def test_a_command_may_be_cut_off_by_a_later_one(entry):
    assert heard(entry) == [440] * 4


@pytest.mark.parametrize(
    "entry",
    [
        "(echo no disc >&2; exit 3) | cat |",
        "((echo no disc >&2; cat a.wav; exit 3) | cat) | cat |",
        "(echo no disc >&2; exit 3) | cat a.wav /dev/zero | head -c 64044 |",
        "true && (echo no disc >&2; cat a.wav; exit 3) | cat |",
        "cat a.wav; echo no disc >&2; exit 3 |",
    ],
)
def test_a_pipe_that_fails_anywhere_gives_its_error_output(entry):
    with pytest.raises(AudioError, match=r"status 3: no disc$"):
        resolve(entry.replace("((", "( ("))


def test_only_a_value_that_ends_in_a_bar_is_run():
    with pytest.raises(AudioError, match="No such file"):
        heard("$(touch ran) | x.wav")
    assert not Path("ran").exists()


def test_a_long_pipe_is_not_held_in_memory():
    tracemalloc.start()
    source = resolve("head -c 40 a.wav; head -c 64000004 /dev/zero |")
    count = sum(map(len, read_blocks(source, 8000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 32_000_000 and peak < 24e6


def test_kaldis_programs_are_on_the_path_even_within_an_option():
    kaldi_binary("wav-reverberate")
    Path("b c.wav").rename("b.wav")
    noise = "--additive-signals='wav-reverberate --duration=4 b.wav - |' --start-times=0 --snrs=-10"
    assert heard(f"cat a.wav | wav-reverberate {noise} - - |") == [880] * 4


def test_asmlid_is_on_the_path_and_converts_files_and_standard_input():
    assert heard("asmlid to-wav --channel 2 call.sph | asmlid to-wav - |") == [880] * 4


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("sph2pipe -f wav -p -c 1 call.sph |", [440] * 4),
        ("/gone/kaldi/tools/sph2pipe_v2.5/sph2pipe -f rif -c 2 call.sph |", [880] * 4),
        ("sph2pipe -u -c2 -t 0.5:2.5 'call.sph' | cat |", [880] * 2),
    ],
)
def test_sph2pipe_is_not_needed(entry, expected):
    assert heard(entry) == expected


def test_the_stand_in_keeps_both_channels_and_exact_samples():
    source = resolve("sph2pipe -f wav -s 100: call.sph |")
    source.file.seek(0)
    samples = soundfile.read(io.BytesIO(source.file.read()))[0]
    np.testing.assert_array_equal(samples, soundfile.read("call.sph")[0][100:])


def test_a_real_sph2pipe_wins(tmp_path, monkeypatch):
    Path("sph2pipe").write_text("#!/bin/sh\ncat 'b c.wav'\n")
    Path("sph2pipe").chmod(0o755)
    monkeypatch.setenv("PATH", f"/usr/bin:/bin:{tmp_path}")
    assert duration(resolve("sph2pipe -f wav -p -c 1 call.sph |")) == 2


@pytest.mark.parametrize(
    ("entry", "names"),
    [
        ("b c.wav", ["b c.wav"]),
        ("a.wav:12", ["a.wav"]),
        ("gone.wav", []),
        ("cat <a.wav|", ["a.wav"]),
        ("<a.wav ./tool 2>call.sph |", ["a.wav"]),
        ("A=1 ./tool --input=a.wav | env ./tool 'b c.wav' - |", ["a.wav", "b c.wav"]),
        ("./tool <(./tool a.wav) if=call.sph |", ["a.wav", "call.sph"]),
        ("bash -c './tool a.wav' |", ["a.wav"]),
        (
            """./tool --noise='./tool --x="./tool call.sph |" - |,b c.wav' a.wav:3 - |""",
            ["call.sph", "b c.wav", "a.wav"],
        ),
        (f"./tool {'x' * 5000} it's a.wav |", ["a.wav"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_files_of_an_entry_leave_out_its_programs(entry, names):
    Path("tool").touch(0o755)
    assert entry_files(entry) == list(map(Path, names))
