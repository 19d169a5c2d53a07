import csv
import os
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from commands import ROOT, asmlid
from hypothesis import given, settings
from hypothesis import strategies as st
from kaldi_rules import broken_rules
from typer.testing import CliRunner

from asmlid.cli.corpora import app
from asmlid.local.corpora.check import check_data_dir
from asmlid.local.corpora.manifest import read_manifest
from asmlid.local.corpora.own import prepare_own
from asmlid.local.corpora.splits import combine, split_by_speaker
from asmlid.steps_py.speech import speech_mask
from asmlid.utils.audio import wav_bytes
from asmlid.utils.datadir import DataDir, Utterance, read_data_dir
from asmlid.utils.errors import ConfigError, DataError

ROWS = [("en/ann/1.wav", "en", "ann"), ("en/bob/it's $1.wav", "en", "bob"), ("de/jörg/1.wav", "de", "jörg")]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = "path,language,speaker\n" + BODY
FORMS = {
    "clean": CLEAN,
    "no header": BODY,
    "tabs": CLEAN.replace(",", "\t"),
    "excel": "\ufeff" + CLEAN.replace(",", ";").replace("\n", ";\r\n") + ";;;\r\n",
    "title": "Calls, by language\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "padded": CLEAN.replace("\n", "\0\n"),
    "joined twice": CLEAN * 2,
    "other columns": "Speaker ID,Note,LANG,File\n" + "".join(f'{s},"a,\nb",{g},"{p}"\n' for p, g, s in ROWS),
    "spk_id": CLEAN.replace("speaker", "spk_id"),
    "client_id": CLEAN.replace("speaker", "client_id"),
    "bare quotes": "text\tpath\tlanguage\tspeaker\n" + "".join('"so\t' + "\t".join(r) + "\n" for r in ROWS),
}
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@pytest.fixture
def corpus(tmp_path):
    for name, _, _ in ROWS:
        (path := tmp_path / "corpus" / name).parent.mkdir(parents=True)
        path.write_bytes(wav_bytes(np.zeros(16000), 8000))
    return tmp_path / "corpus"


def prepared(source, out):
    data = read_data_dir(prepare_own(source, out, speech_mask, test_share=0)["train"])
    assert not broken_rules(out / "train")
    return {(data.recordings[u.id], u.label, u.speaker) for u in data.utterances}


@pytest.mark.parametrize("form", FORMS)
def test_manifests_as_people_save_them(corpus, tmp_path, form):
    (corpus / "list.csv").write_bytes(FORMS[form].encode())
    assert prepared(corpus / "list.csv", tmp_path) == {(str(corpus / p), g, s) for p, g, s in ROWS}


def test_folders_give_languages_and_speakers_and_lose_no_file(corpus, tmp_path, capsys):
    for name in ("de/a.wav", "de/a.FLAC", "de/._a.wav", "de/notes.txt", "loose.wav"):
        (corpus / name).touch()
    (corpus / "de/memo").write_bytes((corpus / ROWS[0][0]).read_bytes())
    (corpus / "de" / "loop").symlink_to(corpus)
    assert prepared(corpus, tmp_path) == {(str(corpus / p), g, s) for p, g, s in ROWS} | {
        (str(corpus / "de/a.FLAC"), "de", "corpus-de-a"),
        (str(corpus / "de/a.wav"), "de", "corpus-de-a-2"),
        (str(corpus / "de/memo"), "de", "corpus-de-memo"),
    }
    said = capsys.readouterr().err
    assert "3 file(s) that are not audio, or hidden: de/._a.wav, de/loop, de/notes.txt" in said
    assert "1 file(s) that are in no language's folder: loose.wav" in said


def test_a_name_that_is_not_utf8_is_named_without_a_traceback(corpus, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    (corpus / f"de/{odd}.txt").write_text("notes")
    asmlid("prepare", corpus, tmp_path / odd)
    (tmp_path / odd / "train/wav.scp").write_text("a a.wav")
    (tmp_path / odd / "a.wav").touch()
    for table in ("utt2spk", "utt2lang"):
        (tmp_path / odd / "train" / table).write_text("a x")
    assert b"wav.scp:1" in asmlid("check", tmp_path / odd / "train", ok=False, input=b"").stdout
    with pytest.raises(DataError, match="not UTF-8"):
        combine([tmp_path / odd / "train"], tmp_path / "out")
    (corpus / f"de/{odd}.wav").touch()
    assert "not UTF-8" in asmlid("prepare", corpus, tmp_path / "out", ok=False).stderr


def test_columns_that_are_not_used_are_named(corpus, capsys):
    (corpus / "list.csv").write_text("path,language,talker,start,\nen/ann/1.wav,en,ann,3,")
    assert [entry.speaker for entry in read_manifest(corpus / "list.csv")] == [""]
    assert capsys.readouterr().err.endswith("columns are not used: talker, start\n")


@pytest.mark.parametrize("seed", range(4))
def test_prepare_keeps_copies_on_one_side_but_not_silence(tmp_path, seed):
    clip, _ = soundfile.read(ROOT / "tests/model/format1/clip.flac", dtype="int16")
    for name in ("en", "silent"):
        (tmp_path / "corpus" / name).mkdir(parents=True)
    for n in range(6):
        samples, faster = clip[100 * n :], clip[100 * n + 50 :]
        for name, sound in {f"{n}.wav": samples, f"{n} copy.flac": samples, f"sp1.1-{n}.wav": faster}.items():
            soundfile.write(tmp_path / "corpus/en" / name, sound, 8000)
        soundfile.write(tmp_path / f"corpus/silent/{n}.wav", np.zeros(8000), 8000)
    test = read_data_dir(
        prepare_own(tmp_path / "corpus", tmp_path, speech_mask, test_share=0.5, seed=seed)["test"]
    )
    names = [Path(test.recordings[u.id]).name for u in test.utterances if u.label == "en"]
    assert list(Counter(name.removeprefix("sp1.1-")[0] for name in names).values()) == [3, 3, 3]
    assert len(test.utterances) == 9 + 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gone.wav,en,x", "gone.wav is not a file"),
        ("en/ann/1.wav,de,ann", "another language or speaker than .*list.csv:2"),
        ("extra.wav,EN,x", "differs only in case"),
        ("extra.wav,,x", "has no language"),
        ("extra.wav,en,Smith, Jo", "more than 3 columns"),
        ('extra.wav,en,"Jo\nmore.wav,en,x', "not valid CSV"),
        ("date |,en,x", "rename the file"),
    ],
)
def test_a_bad_row_is_named(corpus, tmp_path, row, message):
    (corpus / "extra.wav").touch()
    (corpus / "date |").touch()
    (corpus / "list.csv").write_text(CLEAN + row)
    with pytest.raises(DataError, match=f"list.csv:5: .*{message}"):
        prepare_own(corpus / "list.csv", tmp_path / "out", speech_mask)
    assert not (tmp_path / "out").exists()


@seeded
@given(st.sampled_from(",;\t"), st.lists(st.text("aé ,;\t\"'$", max_size=8).map(str.strip), max_size=4))
def test_whatever_a_csv_writer_saves_is_read_back(delimiter, texts):
    with tempfile.TemporaryDirectory() as name:
        with (path := Path(name, "list.csv")).open("w", newline="", encoding="utf-8") as file:
            rows = [("Text", "Path", "Language"), *((text, "a.wav", "en") for text in texts)]
            csv.writer(file, delimiter=delimiter).writerows(rows)
        assert [entry.text for entry in read_manifest(path)] == texts


def test_edited_tables_are_not_replaced(corpus, tmp_path):
    assert prepared(corpus, tmp_path) == prepared(corpus, tmp_path)
    (labels := tmp_path / "train" / "utt2lang").write_text("edited by hand")
    with pytest.raises(DataError, match="were edited"):
        prepared(corpus, tmp_path)
    assert labels.read_text() == "edited by hand"


def spoken(pairs):
    return DataDir(utterances=[Utterance(f"{s}-{g}", f"{s}-{g}", str(s), g) for s, g in sorted(pairs)])


@seeded
@given(st.sets(st.tuples(st.integers(0, 9), st.sampled_from("abc")), min_size=1), st.floats(0, 0.99))
def test_a_split_shares_no_speaker_and_trains_every_language(pairs, share):
    sets = split_by_speaker(spoken(pairs), share, seed=0)
    train, test = sets["train"].utterances, sets.get("test", DataDir()).utterances
    assert len(train) + len(test) == len(pairs)
    assert not {u.speaker for u in train} & {u.speaker for u in test}
    assert {u.language for u in train} == {language for _, language in pairs}


def test_a_split_takes_its_share_of_each_language_by_the_seed():
    data = spoken((n, "big" if n < 100 else "small") for n in range(105))
    first, again, other = (split_by_speaker(data, 0.4, seed)["test"].utterances for seed in (0, 0, 1))
    assert sorted(u.language for u in first) == ["big"] * 40 + ["small"] * 2
    assert first == again != other


def test_combine_merges_drops_speakers_and_refuses_clashes(corpus, tmp_path):
    def folder(name, *utterances):
        DataDir({"r": "/r.wav", "b": str(corpus / ROWS[0][0])}, list(utterances), {"r": "call A"}).write(
            tmp_path / name
        )
        return tmp_path / name

    cut, whole, held = (
        Utterance("a", "r", "x", "en", 1, 2),
        Utterance("b", "b", "y", "de"),
        Utterance("c", "r", "z", "de"),
    )
    inputs = [folder("one", cut, held), folder("two", whole)]
    combine(inputs, tmp_path / "out", [folder("test", held)])
    merged = read_data_dir(tmp_path / "out")
    assert (merged.utterances, merged.calls) == ([cut, replace(whole, end=2)], {"r": "call A", "b": "b A"})
    assert not broken_rules(tmp_path / "out")
    with pytest.raises(DataError, match="utt2spk:1: a is another utterance"):
        combine([*inputs, folder("three", Utterance("a", "r", "x", "fr"))], tmp_path / "out")
    with pytest.raises(ConfigError, match="also an input"):
        combine(inputs, inputs[1])


def test_check_lists_every_problem_at_once_and_counts_the_rest(corpus, tmp_path):
    (tmp_path / "empty.wav").write_bytes(wav_bytes(np.zeros(0), 8000))
    recordings = {"ok": str(corpus / ROWS[0][0]), "x1": "/gone.wav", "x2": "ls /gone |", "x3": "empty.wav"}
    segments = [
        ("a", "ok", 1, 2.4),
        ("b", "ok", 1, 2.6),
        ("c", "ok", 0, -1),
        ("c1", "ok", 0, 1, "", 1),
        ("d", "x1", 0, 1),
        ("e", "x2", 0, 1),
        ("f", "x3", 0, 1),
    ]
    DataDir(recordings, [Utterance(k, r, "s", "en.us", *span) for k, r, *span in segments]).write(tmp_path)
    with (tmp_path / "utt2lang").open("a") as file:
        file.write("a de\n")
    summary, problems, _ = check_data_dir(tmp_path)
    places = [Path(problem.split(": ")[0]).name for problem in problems]
    assert places == ["utt2lang:8", "wav.scp:2", "wav.scp:3", "wav.scp:4", "segments:2", "segments:4"]
    assert (summary["en"].utterances, summary["en"].seconds, summary["en"].speakers) == (2, 3, {"s"})
    assert CliRunner().invoke(app, ["check", str(tmp_path)]).exit_code == 1


def test_check_takes_a_data_dir_without_audio_and_says_when_speakers_are_unknown(tmp_path):
    DataDir({}, [Utterance(key, key, key, "en") for key in "ab"]).write(tmp_path)
    result = CliRunner().invoke(app, ["check", str(tmp_path)])
    assert result.exit_code == 0 and "has no audio" in result.stdout and "are unknown" in result.stdout
    (tmp_path / "utt2spk").write_text("a ann\nb ann\n")
    assert "unknown" not in CliRunner().invoke(app, ["check", str(tmp_path)]).stdout


def test_prepare_then_check_from_the_command_line(corpus, tmp_path):
    CliRunner().invoke(app, ["prepare", "--test-share", "0.5", str(corpus), str(tmp_path)])
    result = CliRunner().invoke(app, ["check", str(tmp_path / "train")])
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-2].split() == ["total", "0.001", "2", "2"]
