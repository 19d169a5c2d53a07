import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from corpus_trees import make_lre96, make_ogi
from kaldi_rules import broken_rules

from asmlid.local.corpora import lre96
from asmlid.local.corpora.check import check_data_dir
from asmlid.local.corpora.commonvoice import prepare_commonvoice
from asmlid.local.corpora.demo import LANGUAGES, prepare_demo, sentences
from asmlid.local.corpora.ogi import prepare_ogi
from asmlid.utils.audio import read_audio, resolve
from asmlid.utils.datadir import read_data_dir
from asmlid.utils.errors import ConfigError, DataError

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    root = tmp_path_factory.mktemp("discs") / "it's $my train"
    return *make_lre96(root, ("english", "german"), calls=2, call_seconds=2), make_ogi(
        root, calls=1, test_calls=1
    )


@pytest.fixture
def common_voice(tmp_path):
    """Five speakers of two languages, with three clips of 12 s each."""
    rng = np.random.default_rng(0)
    for locale, table in (("en", "validated.tsv"), ("zh-CN", "other.tsv")):
        (clips := tmp_path / "cv" / locale / "clips").mkdir(parents=True)
        rows = ["client_id\tpath\tsentence_id\tsentence", "s0\tabsent.mp3\t0\tNo."]
        for n in range(15):
            soundfile.write(clips / f"{n:02d}.wav", rng.normal(0, 0.1, 12 * 8000), 8000)
            rows.append(f's{n % 5}\t{n:02d}.wav\t{n}\t"Unclosed {n}')
        (clips.parent / table).write_text("\n".join(rows))
    return tmp_path / "cv"


def read_all(folders):
    assert not [rule for folder in folders.values() for rule in broken_rules(folder)]
    return {name: read_data_dir(folder) for name, folder in folders.items()}


def speakers(data):
    return {u.speaker for u in data.utterances}


def audio_times(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "audio").rglob("*.*")}


def test_demo_tests_on_other_voices_and_sentences(tmp_path):
    train, test = read_all(prepare_demo(tmp_path, train_utterances=1, test_utterances=1)).values()
    assert (
        sorted(u.label for u in train.utterances) == sorted(u.label for u in test.utterances) == [*LANGUAGES]
    )
    assert not speakers(train) & speakers(test)
    for utterance in train.utterances:
        assert any(line in utterance.text for line in sentences(utterance.label, "train"))
        assert not any(line in utterance.text for line in sentences(utterance.label, "test"))
        samples = read_audio(Path(train.recordings[utterance.id]), 8000)
        power = np.abs(np.fft.rfft(samples)) ** 2
        assert 6 <= len(samples) / 8000 <= 11
        assert power[: len(power) // 40].sum() < 0.001 * power.sum()  # below 100 Hz


def test_demo_is_the_same_again_and_leaves_its_audio_alone(tmp_path, capsys):
    prepare_demo(tmp_path, languages=["de", "vi"], train_utterances=6, test_utterances=1)
    before = audio_times(tmp_path)
    folders = prepare_demo(tmp_path, languages=["vi"], train_utterances=6, test_utterances=1)
    assert len(before) == 14
    assert audio_times(tmp_path) == before
    assert len(speakers(read_data_dir(folders["train"]))) == 6
    assert "synthetic" in capsys.readouterr().err


def test_demo_trials_can_be_cut_short(tmp_path):
    folders = prepare_demo(
        tmp_path, languages=["de"], train_utterances=1, test_utterances=3, test_seconds=1.5
    )
    test = read_data_dir(folders["test"])
    trials = [read_audio(Path(path), 8000) for path in test.recordings.values()]
    assert [len(samples) for samples in trials] == [12000] * 3 and not any(u.text for u in test.utterances)


def test_common_voice_trials_are_cut_from_unseen_speakers(common_voice, tmp_path):
    sets = read_all(prepare_commonvoice(common_voice, tmp_path, durations=[3, 30, 60]))
    sizes = {name: len(data.utterances) for name, data in sets.items()}
    assert sizes == {"train": 18, "test": 12, "train_joined": 6, "test_3s": 40, "test_30s": 4}
    assert (
        speakers(sets["test_3s"])
        == speakers(sets["test"])
        == {f"s{n}" for n in range(5)} - speakers(sets["train"])
    )
    assert all(u.text == f'"Unclosed {int(u.id[-2:])}' for u in sets["train"].utterances)
    trials = sets["test_3s"].utterances[:10]
    assert {u.end - u.start for u in trials} == {3}
    assert min(np.diff([u.start for u in trials])) >= 3
    clips = [read_audio(Path(path), 8000) for path in list(sets["test"].recordings.values())[:3]]
    joined = read_audio(Path(sets["test_3s"].recordings[trials[0].recording]), 8000)
    np.testing.assert_array_equal(joined, np.concatenate(clips))


def test_joined_audio_is_redone_only_when_a_clip_changes(common_voice, tmp_path, capsys):
    def prepare():
        return prepare_commonvoice(common_voice, tmp_path, languages=["en"], test_share=0, durations=[3])

    prepare()
    before = audio_times(tmp_path)
    (common_voice / "en/clips/00.wav").write_text("damaged")
    summary, problems, _ = check_data_dir(prepare()["train_joined"])
    assert len(before) == 5
    assert before.items() < audio_times(tmp_path).items()
    assert (summary["en"].seconds, problems) == (14 * 12, [])
    assert "00.wav: cannot be read" in capsys.readouterr().err


def test_common_voice_names_an_unknown_language(common_voice, tmp_path):
    with pytest.raises(ConfigError, match="no zh; it has en, zh-CN"):
        prepare_commonvoice(common_voice, tmp_path, languages=["zh"])


@pytest.mark.parametrize("given", ["", "sps-corpus-1.0-2025-09-05-el-CY"])
def test_spontaneous_speech_releases_are_read(tmp_path, given):
    (audios := tmp_path / "cv/sps-corpus-1.0-2025-09-05-el-CY/audios").mkdir(parents=True)
    rows = ["client_id\taudio_id\taudio_file\tprompt\ttranscription\tlanguage"]
    for n, (speaker, text) in enumerate([("ab" * 64, "ναι [noise] καλά"), ("cd" * 64, "")]):
        (audios / f"{n}.mp3").touch()
        rows.append(f'{speaker}\t{n}\t{n}.mp3\t"Why?\t{text}\tCypriot Greek')
    (audios.parent / "ss-corpus-el-CY.tsv").write_text("\n".join(rows))
    (train,) = read_all(prepare_commonvoice(tmp_path / "cv" / given, tmp_path, test_share=0)).values()
    assert [(u.speaker, u.label, u.text, train.recordings[u.id]) for u in train.utterances] == [
        ("ab" * 8, "el-CY", "ναι καλά", str(audios / "0.mp3")),
        ("cd" * 8, "el-CY", "", str(audios / "1.mp3")),
    ]


def test_lre96_trains_on_both_sides_of_the_allowed_calls(discs, tmp_path, monkeypatch):
    (excluded := tmp_path / "excluded").write_text("# overlap\nGE_4001.sph\n")
    sets = read_all(lre96.prepare_lre96(*discs[:2], tmp_path, exclude_calls=excluded, allow_incomplete=True))
    train = sets["train"]
    labels = {"en_4000": "english.am.gen", "en_4001": "english.am.south", "en_4002": "english.am.gen"}
    labels |= {"ge_4000": "german", "ge_4002": "german"}
    assert {train.calls[u.id]: u.label for u in train.utterances} == {
        f"{call} {side}": label for call, label in labels.items() for side in "AB"
    }
    assert len(speakers(train)) == 10
    for seconds in (3, 10, 30):
        assert {u.label for u in sets[f"test_{seconds}s"].utterances} == {*labels.values()}
        assert check_data_dir(tmp_path / f"test_{seconds}s")[0]["german"].seconds == 2 * seconds
    assert all(entry.startswith("asmlid to-wav --channel ") for entry in train.recordings.values())
    monkeypatch.setenv("PATH", os.defpath)
    call, _ = soundfile.read(next(discs[0].rglob("ge_4000.sph")))
    np.testing.assert_array_equal(read_audio(resolve(train.recordings["ge_4000-B"]), 8000), call[:, 1])


def test_lre96_stops_on_a_wrong_count(discs, tmp_path):
    with pytest.raises(DataError, match="4 trials of 30 s, not 1,492"):
        lre96.prepare_lre96(*discs[:2], tmp_path)
    assert not any(tmp_path.iterdir())


def test_lre96_takes_a_whole_tree_in_capitals(tmp_path):
    for prefix in lre96.LANGUAGES:
        for name in (f"TRAIN/{prefix}_1.SPH", f"TRAIN/EVLTEST/{prefix}_2.SPH"):
            (tmp_path / "cf" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "cf" / name.upper()).touch()
    for seconds, count in ((3, 1503), (10, 1502), (30, 1492)):
        (folder := tmp_path / f"lre/DATA/LID96E1/TEST/{seconds}").mkdir(parents=True)
        (folder / "SEG_LANG.NDX").write_text("".join(f"a{n} Tamil\r\n" for n in range(count)))
        for n in range(count):
            (folder / f"A{n}.SPH").touch()
    sets = read_all(lre96.prepare_lre96(tmp_path / "cf", tmp_path / "lre", tmp_path / "out"))
    assert [len(data.utterances) for data in sets.values()] == [24, 1503, 1502, 1492]


def test_an_unexpected_tree_is_told_what_was_looked_for(discs, tmp_path):
    with pytest.raises(DataError, match=r"no calls named like fa_1234\.sph"):
        lre96.prepare_lre96(tmp_path, discs[1], tmp_path)
    with pytest.raises(DataError, match=r"no data/lid96e1/test/3/seg_lang\.ndx"):
        lre96.prepare_lre96(discs[0], tmp_path, tmp_path)
    with pytest.raises(DataError, match="no files like calls/english"):
        prepare_ogi(tmp_path, tmp_path)
    with pytest.raises(DataError, match=r"no train\.lst"):
        prepare_ogi(discs[2], tmp_path, lists=tmp_path)
    (tmp_path / "fa_1234.sph").touch()
    with pytest.raises(DataError, match="may be a test call"):
        lre96.prepare_lre96(tmp_path, discs[1], tmp_path)


def test_ogi_follows_the_lists(discs, tmp_path):
    sets = read_all(prepare_ogi(discs[2], tmp_path))
    assert speakers(sets["train"]) == {"en008", "en009", "ge008", "ge009"}
    assert [(u.speaker, u.label) for u in sets["test_30s"].utterances] == [
        ("en010", "english"),
        ("ge010", "german"),
    ]
    assert check_data_dir(tmp_path / "test_10s")[0]["german"].seconds == 30
    lists = shutil.copytree(discs[2] / "trn_test", tmp_path / "lists")
    (lists / "evaltest.lst").write_text("en010\nge009stb.wav\n")
    with pytest.raises(DataError, match=r"evaltest\.lst:2: ge009 is also listed for training"):
        prepare_ogi(discs[2], tmp_path, lists=lists)


@pytest.fixture
def recipe(tmp_path):
    """Run a script of egs/ in a checkout whose run.sh prints its arguments."""
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "egs", root / "egs", ignore=shutil.ignore_patterns("data", "exp"))
    (root / "utils").mkdir()
    (root / "utils/setup.sh").write_text('asmlid() { "$PYTHON" -m asmlid "$@"; }\n')
    (root / "run.sh").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (root / "run.sh").chmod(0o755)

    def run(name, *arguments):
        command, env = [root / "egs" / name / "run.sh", *arguments], os.environ | {"PYTHON": sys.executable}
        done = subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, check=True)
        return done.stdout.splitlines()

    return run


def test_recipes_prepare_and_pass_other_options_on(recipe, discs, common_voice, tmp_path):
    def sets(words):
        folders = [words[n + 1] for n, word in enumerate(words) if word in ("--train", "--test")]
        assert all((tmp_path / folder / "wav.scp").exists() for folder in folders)
        return " ".join(Path(folder).name for folder in folders)

    words = recipe("lre96", *discs[:2], "--transcribed", "my $data", "--allow-incomplete", "--data=a b")
    assert sets(words) == "train test_3s test_10s test_30s"
    assert words[:2] + words[-3:] == ["--config", "lre96", "a b/test_30s", "--transcribed", "my $data"]
    assert sets(recipe("ogi", discs[2])) == "train test_10s test_30s"
    assert sets(recipe("commonvoice", common_voice, "--durations", "3,60")) == "train_joined test_3s"
    assert sets(recipe("commonvoice", common_voice, "--durations", "")) == "train test"
    assert recipe("demo", "--stage", "2") == ["--exp", "exp/demo", "--stage", "2"]
    with pytest.raises(subprocess.CalledProcessError):
        recipe("ogi", "--stage", "2")
