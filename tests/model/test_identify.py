import json
import re
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from commands import ALL_SYSTEMS, ROOT, asmlid

import asmlid as library
from asmlid.local.evaluation.scores import Scores
from asmlid.model.timeline import best_sequence
from asmlid.utils.datadir import DataDir, Utterance


def wav(path, samples, rate=8000, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def rows(done):
    return [line.split("\t") for line in done.stdout.splitlines()]


@pytest.mark.parametrize("system", ALL_SYSTEMS)
def test_an_exported_and_moved_model_gives_the_recipes_scores(corpus, experiment, tmp_path, system):
    asmlid("export", experiment, system, tmp_path / "model")
    moved = (tmp_path / "model").rename(tmp_path / "moved $x")
    files = [path for path in moved.rglob("*") if path.is_file() and path.name != "stamp.json"]
    assert not any(str(experiment).encode() in path.read_bytes() or path.is_symlink() for path in files)
    (tmp_path / "out.tsv").write_text(asmlid("identify", "--nj", 1, moved, corpus / "test").stdout)
    ours, recipes = (
        Scores.read(tmp_path / "out.tsv"),
        Scores.read(experiment / "scores" / system / "test.tsv"),
    )
    assert ours.ids == recipes.ids and ours.values == pytest.approx(recipes.values, abs=2e-3)


def test_segments_of_a_long_recording_score_as_in_the_recipe(corpus, speech, tmp_path):
    path = wav(
        tmp_path / "long.flac", soxr.resample(np.concatenate(list(speech.values())), 8000, 16000), 16000
    )
    segments = [Utterance("all", "r", "s", "de"), Utterance("part", "r", "s", "de", 3.3, 52.0)]
    DataDir({"r": str(path)}, segments).write(tmp_path / "long")
    options = [
        "--train",
        corpus / "train",
        "--test",
        tmp_path / "long",
        "--systems",
        "default",
        "--stop-stage",
        7,
    ]
    asmlid("run", "--config", "tiny", "--nj", 1, "--exp", tmp_path / "exp", *options)
    (tmp_path / "out.tsv").write_text(asmlid("identify", tmp_path / "exp/model", tmp_path / "long").stdout)
    expected = Scores.read(tmp_path / "exp/scores/default/long.tsv").values
    assert Scores.read(tmp_path / "out.tsv").values == pytest.approx(expected, abs=2e-3)


def test_files_folders_and_standard_input(model_dir, speech, tmp_path):
    (tmp_path / "calls/inner").mkdir(parents=True)
    first, second = (
        wav(tmp_path / "calls/a b.wav", speech["de"]),
        wav(tmp_path / "calls/inner/c.FLAC", speech["es"]),
    )
    (tmp_path / "calls/broken.wav").write_text("not audio")
    (tmp_path / "calls/readme.txt").write_text("not audio either")
    done = asmlid("identify", model_dir, tmp_path / "calls", tmp_path / "missing.wav", ok=False)
    assert [row[:2] for row in rows(done)] == [["utt", "decision"], [str(first), "de"], [str(second), "es"]]
    assert "broken.wav" in done.stderr and "missing.wav" in done.stderr
    piped = asmlid("identify", model_dir, "-", input=first.read_bytes()).stdout.decode()
    assert piped.splitlines()[1].split("\t") == ["stdin", *rows(done)[1][1:]]


def test_many_files_in_parallel_keep_their_order_and_scores(model_dir, corpus):
    one, two = (asmlid("identify", "--nj", count, model_dir, corpus / "train").stdout for count in (1, 2))
    assert one == two and len(one.splitlines()) == 61


def test_candidates_priors_threshold_and_json(model_dir, speech, tmp_path):
    path = wav(tmp_path / "a.wav", speech["de"][:12000])

    def answer(*options):
        return json.loads(asmlid("identify", "--json", *options, model_dir, path).stdout)

    def odds(record):
        found = {item["language"]: item["probability"] for item in record["top"]}
        return found["en"] / found["es"]

    plain, limited = answer(), answer("--languages", "en,es")
    assert sum(item["probability"] for item in plain["top"]) == pytest.approx(1, abs=1e-4)
    assert len(limited["top"]) == 2 and odds(limited) == pytest.approx(odds(plain), rel=0.01)
    assert odds(answer("--priors", "en=0.8")) == pytest.approx(8 * odds(plain), rel=0.01)
    assert answer("--threshold", 1)["decision"] == "none"
    assert rows(asmlid("identify", "--top", 1, model_dir, path))[0] == [
        "utt",
        "decision",
        "language1",
        "probability1",
    ]
    for options in (["--languages", "en,xx"], ["--priors", "en"], ["--priors", "en=1"], ["--threshold", 2]):
        assert "error" in asmlid("identify", *options, model_dir, path, ok=False).stderr


def test_a_timeline_follows_each_channel(model_dir, speech, tmp_path):
    seconds = 25
    de, en, es = (speech[name][: seconds * 8000] for name in ("de", "en", "es"))
    path = wav(
        tmp_path / "call.wav", np.column_stack([np.concatenate([de, en]), np.concatenate([0 * es, es])])
    )
    lines = [
        line.split()
        for line in asmlid("identify", "--timeline", "--channels", model_dir, path).stdout.splitlines()
    ]
    assert [(line[0], line[2], line[7]) for line in lines] == [
        ("SPEAKER", *own) for own in (["1", "de"], ["1", "en"], ["2", "es"])
    ]
    assert [float(line[3]) for line in lines] == pytest.approx([0, seconds, seconds], abs=2.5)
    apart = rows(asmlid("identify", "--channels", model_dir, path))
    assert [row[0] for row in apart[1:]] == [f"{path}:1", f"{path}:2"] and apart[2][1] == "es"


def test_a_change_of_language_must_earn_its_cost():
    logs = np.array([[0, -3], [0, -3], [-2, 0], [0, -3], [-4, 0], [-4, 0]], float)
    assert best_sequence(logs, 3) == [0, 0, 0, 0, 1, 1]


def test_all_speech_counts_wherever_the_silence_is(model_dir, speech):
    model, clip = library.load(model_dir), speech["es"][:64000]
    hiss = np.random.default_rng(0).normal(0, 1e-4, 8000 * 200).astype(np.float32)
    alone = model.identify(clip, 8000)
    for silence in (hiss, 0 * hiss):
        found = model.identify(np.concatenate([silence, clip, silence]), 8000)
        assert found.language == "es" and found.speech_seconds == pytest.approx(alone.speech_seconds, rel=0.2)
    assert model.identify(hiss, 8000).language is None


def test_arrays_of_any_type_level_and_rate_agree_with_the_file(model_dir, speech, tmp_path):
    model, clip = library.load(model_dir), speech["en"][:40000]
    expected = model.identify(wav(tmp_path / "a.wav", clip)).log_probabilities
    stereo = np.column_stack([clip, clip])
    for samples in (clip.astype(float), (clip * 32768).astype(np.int16), clip * 32768, clip * 1e-3, stereo):
        assert model.identify(samples, 8000).log_probabilities == pytest.approx(expected, abs=0.02)
    assert model.identify(soxr.resample(clip, 8000, 44100), 44100).log_probabilities == pytest.approx(
        expected, abs=0.3
    )
    assert model.identify(np.clip(clip * 8, -1, 1), 8000).language == "en"
    for arguments in [(clip,), (stereo.T, 8000), (clip * np.nan, 8000)]:
        with pytest.raises(library.AudioError):
            model.identify(*arguments)


@pytest.mark.parametrize("system", ["default", "pasm-svm"])
def test_units_lie_where_the_speech_is(experiment, speech, tmp_path, system):
    asmlid("export", experiment, system, tmp_path / "model")
    path = wav(tmp_path / "late.wav", np.concatenate([np.zeros(8000 * 50), speech["de"][:40000]]))
    ctm = [line.split() for line in asmlid("units", tmp_path / "model", path).stdout.splitlines()]
    starts, lengths = (np.array([float(line[column]) for line in ctm]) for column in (2, 3))
    assert len(ctm) > 20 and 49.8 <= starts[0] < 51 and starts[-1] + lengths[-1] <= 55.01
    assert (starts[1:] >= starts[:-1] + lengths[:-1] - 1e-6).all()
    assert "xmax = 55" in asmlid("units", "--format", "textgrid", tmp_path / "model", path).stdout
    asmlid("draw", "--start", 50, tmp_path / "model", path, tmp_path / "units.png")
    assert (tmp_path / "units.png").read_bytes().startswith(b"\x89PNG")


def test_other_formats_and_pickles_are_refused(tmp_path):
    copy = shutil.copytree(ROOT / "tests/model/format1/model", tmp_path / "model")
    np.savez(copy / "calibration.npz", weights=np.array([{}], object))
    with pytest.raises(library.AsmlidError, match=r"calibration\.npz: is damaged"):
        library.load(copy)
    (copy / "model.json").write_text('{"format": 99}')
    with pytest.raises(library.AsmlidError, match="has format 99"):
        library.load(copy)
    with pytest.raises(library.AsmlidError, match="did you mean"):
        library.load(tmp_path)


def test_a_model_whose_parts_do_not_belong_together_is_refused(model_dir, experiment, tmp_path):
    def refused(source, change):
        copy = shutil.copytree(source, tmp_path / "model", dirs_exist_ok=True)
        change(copy)
        with pytest.raises(library.AsmlidError, match="do not belong together"):
            library.load(copy)
        shutil.rmtree(copy)

    def set_languages(languages):
        def change(copy):
            manifest = json.loads((copy / "model.json").read_text())
            (copy / "model.json").write_text(json.dumps(manifest | {"languages": languages}))

        return change

    def take(name, other):
        return lambda copy: shutil.copy(other / name, copy / name)

    old = ROOT / "tests/model/format1/model"
    refused(model_dir, set_languages(["de", "en"]))
    refused(old, set_languages(["de", "en", "es"]))
    refused(model_dir, take("calibration.npz", experiment / "model"))
    for name in ("calibration.npz", "classifiers/default/network.npz", "tokenizers/network/network.npz"):
        refused(old, take(name, model_dir))


def test_the_python_examples_in_the_docs_run(model_dir, speech, tmp_path, monkeypatch, capsys):
    shutil.copytree(model_dir, tmp_path / "exp/run/model")
    wav(tmp_path / "call.wav", speech["de"])
    monkeypatch.chdir(tmp_path)
    pages = [ROOT / "README.md", *(page for page in (ROOT / "docs").glob("*.md") if page.stem != "extending")]
    examples = [
        code for page in pages for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    assert len(examples) >= 2
    for code in examples:
        exec(code, {})
        assert capsys.readouterr().out.startswith("de")
