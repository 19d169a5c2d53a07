"""Answers while the caller talks."""

import json
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from audio_files import encode
from commands import asmlid, command
from threadpoolctl import threadpool_info, threadpool_limits

import asmlid as library
from asmlid.model.decisions import Candidates
from asmlid.utils.audio import pcm16
from asmlid.utils.followers import RecomputingFollower
from asmlid.utils.sets.units import Piece
from asmlid.utils.threads import one_thread

FORMAT1 = Path(__file__).parent / "format1"


@pytest.fixture(scope="module")
def model(model_dir):
    return library.load(model_dir)


def logs(answer):
    return list(answer.log_probabilities.values())


def feed_all(call, samples, size):
    return [call.feed(samples[first : first + size]) for first in range(0, len(samples), size)]


def live(model_dir, content, *options, **keywords):
    done = asmlid("identify", "--live", *options, model_dir, "-", input=content, **keywords)
    return [json.loads(line) for line in done.stdout.splitlines()] or done.stderr.decode()


@pytest.mark.parametrize(("rate", "seconds", "size"), [(8000, 3.3, 160), (44100, 6, 1001), (8000, 50, 70000)])
def test_the_last_answer_is_that_of_identify(model, speech, rate, seconds, size):
    samples = soxr.resample(np.resize(speech["de"], int(seconds * 8000)), 8000, rate)
    options = {"languages": ["de", "es"], "priors": {"es": 0.7}}
    call, whole = model.listen(rate, **options), model.identify(samples, rate, **options)
    feed_all(call, samples, size)
    assert logs(call.finish()) == pytest.approx(logs(whole), abs=1e-3)
    assert call.finish().speech_seconds == whole.speech_seconds
    assert call.seconds == pytest.approx(seconds)


def test_each_second_brings_an_answer_close_to_that_of_identify(model, speech):
    samples = speech["es"][: 8 * 8000]
    answers = feed_all(model.listen(8000), samples, 8000)
    assert np.all(np.diff([answer.speech_seconds for answer in answers]) > 0)
    for seconds in (3, 8):
        whole, draft = model.identify(samples[: seconds * 8000], 8000), answers[seconds - 1]
        assert draft.language == "es" and draft.probabilities == pytest.approx(whole.probabilities, abs=0.1)
        assert draft.speech_seconds == pytest.approx(whole.speech_seconds, rel=0.1)


def test_neither_the_packets_nor_other_calls_change_an_answer(model, speech):
    samples = pcm16(speech["en"][:32000])
    expected = model.listen(8000).feed(samples)
    call, other, buffer = model.listen(8000), model.listen(8000, channel=1), np.zeros(160, np.int16)
    for number, packet in enumerate(samples.reshape(-1, 160)):
        buffer[:] = packet
        call.feed([buffer, packet.tolist(), packet / 32768][number % 3])
        other.feed(np.column_stack([packet, pcm16(speech["de"][160 * number :][:160])]))
    assert logs(call.feed([])) == pytest.approx(logs(expected), abs=1e-3)
    assert (expected.language, other.finish().language) == ("en", "de")


@pytest.mark.parametrize("kind", ["own", "recomputing"])
def test_a_follower_gives_each_row_once(model, speech, kind):
    tokenizer, samples = model.scorer.main.tokenizer, speech["de"][: 12 * 8000]
    follower = tokenizer.follow() if kind == "own" else RecomputingFollower(tokenizer)
    found = [follower.add(Piece(part, 8000, np.ones(100, bool))) for part in samples.reshape(12, -1)]
    rows = np.concatenate([*(own.settled for own in found), found[-1].provisional])
    whole = tokenizer(samples, 8000, np.ones(1200, bool))
    assert abs(len(rows) - len(whole)) <= 1
    units, count = len(tokenizer.inventory), min(len(rows), len(whole))
    assert np.mean(rows[:count, :units].argmax(1) == whole[:count, :units].argmax(1)) > 0.6


def test_silence_gets_no_language(model):
    call = model.listen(8000)
    for answer in (model.listen(8000).finish(), call.feed([0.0]), call.feed(np.zeros(24000)), call.finish()):
        assert (answer.language, answer.speech_seconds) == (None, 0)


def test_memory_does_not_grow(model, speech):
    call, half_minute, sizes = model.listen(8000), np.resize(speech["de"][:80000], 30 * 8000), []
    tracemalloc.start()
    for _ in range(5):
        call.feed(half_minute)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 100_000


def test_bad_input_is_refused_and_the_call_goes_on(model, speech):
    call, samples = model.listen(8000), speech["de"][:20000]
    call.feed(samples[:9000])
    for packet in (b"\0\0", bytearray(320), "a.wav", None, [0.1, np.nan], [1e300], np.zeros((2, 160))):
        with pytest.raises(library.AudioError):
            call.feed(packet)
    call.feed(samples[9000:])
    assert logs(call.finish()) == pytest.approx(logs(model.identify(samples, 8000)), abs=1e-3)
    with pytest.raises(library.AsmlidError, match="finished"):
        call.feed(samples)
    with pytest.raises(library.AudioError, match="sample rate"):
        model.listen(8)
    with pytest.raises(library.AudioError, match="no channel 1"):
        model.listen(8000, channel=1).feed(samples)
    with pytest.raises(library.AsmlidError, match="needs the whole recording"):
        library.load(FORMAT1 / "model").listen(8000)


def test_being_sure_of_none_reaches_the_threshold_and_names_no_language():
    candidates = Candidates(["de", "none"], None, None, 0.9)
    sure, unsure = (candidates.decide(np.log([1 - p, p]), 3) for p in (0.95, 0.8))
    assert sure.language is None and candidates.reached_by(sure) and not candidates.reached_by(unsure)


def test_the_limit_on_threads_lasts_until_its_last_user_leaves():
    def threads():
        return min(own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas")

    with threadpool_limits(2):
        first, second, before = one_thread(), one_thread(), threads()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == 1
        second.__exit__(None, None, None)
        assert threads() == before


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "options"),
    [
        ("WAV", "PCM_16", 16000, []),
        ("RAW", "PCM_16", 16000, ["--rate", 16000]),
        ("RAW", "ULAW", 8000, ["--encoding", "mulaw"]),
    ],
)
def test_the_command_prints_each_second_and_ends_as_identify(
    model, model_dir, speech, container, subtype, rate, options
):
    samples = soxr.resample(speech["en"][:28000], 8000, rate)
    lines = live(model_dir, encode(samples, container, subtype, rate), *options)
    assert [(line["seconds"], line["final"]) for line in lines] == [
        *((seconds, False) for seconds in (1, 2, 3)),
        (3.5, True),
    ]
    whole = model.identify(encode(samples, "WAV", subtype, rate))
    last = {own["language"]: own["probability"] for own in lines[-1]["top"]}
    assert lines[-1]["decision"] == "en" and last == pytest.approx(whole.probabilities, abs=1e-3)


def test_the_command_answers_and_stops_while_the_stream_is_open(model_dir, speech):
    arguments = command("identify", "--live", "--rate", 8000, "--threshold", 0.7, model_dir, "-")
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for second in pcm16(np.concatenate([np.zeros(8000), speech["es"][:80000]])).reshape(-1, 8000):
            process.stdin.write(second.tobytes())
            if (line := json.loads(process.stdout.readline()))["final"]:
                break
        assert process.wait(60) == 0
    assert line["decision"] == "es" and line["top"][0]["probability"] >= 0.7 and line["seconds"] > 1


def test_the_command_follows_each_channel(model_dir, speech, tmp_path):
    soundfile.write(
        path := tmp_path / "a.wav", np.column_stack([speech[n][:40000] for n in ("de", "es")]), 8000
    )
    lines = live(model_dir, path.read_bytes(), "--channels")
    assert [(line["utt"], line["decision"]) for line in lines if line["final"]] == [
        ("stdin:1", "de"),
        ("stdin:2", "es"),
    ]


def test_raw_audio_needs_its_coding(model_dir, speech):
    assert "--encoding" in live(model_dir, pcm16(speech["de"][:8000]).tobytes(), ok=False)
