import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asmlid.utils.datadir import DataDir, Utterance, file_entry, inspect_data_dir, read_data_dir
from asmlid.utils.errors import DataError

TABLES = {
    "wav.scp": "r1 /audio/it's a $call.wav\nr2 sox 'a  b.flac' -t wav - |\n",
    "segments": "a r1 0 2.5\nb r1 2.5 -1\né r2 1 2 0\n",
    "utt2uniq": "a a\nb a\n",
    "utt2spk": "a s1\nb s1\né 李\n",
    "utt2lang": "a english.am.south\nb english\né français\n",
    "text": "a good morning\nb\n",
}
EXPECTED = DataDir(
    {"r1": "/audio/it's a $call.wav", "r2": "sox 'a  b.flac' -t wav - |"},
    [
        Utterance("a", "r1", "s1", "english.am.south", 0, 2.5, "good morning"),
        Utterance("b", "r1", "s1", "english", 2.5, -1, original="a"),
        Utterance("é", "r2", "李", "français", 1, 2, channel=0),
    ],
)
FORMS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: "".join(line.replace(" ", "\t", 1) for line in text.splitlines(True)),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no final newline": str.rstrip,
    "any order": lambda text: "".join(reversed(text.splitlines(True))),
    "repeated lines": lambda text: text * 2,
}
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def write(folder, tables):
    for name, text in tables.items():
        (folder / name).write_bytes(text.encode())
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_untidy_tables_read_like_clean_ones(tmp_path, form):
    assert read_data_dir(write(tmp_path, {n: FORMS[form](text) for n, text in TABLES.items()})) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("utt2lang", "a en\nb EN\né fr\n", "utt2lang:2: label 'EN' differs only in case"),
        ("utt2lang", "a en\nb en\né fr\na de\n", "utt2lang:4: a has 'de' here but 'en' at"),
        ("utt2lang", "a en\né fr\n", "segments:2: b has no line in utt2lang"),
        ("utt2lang", "a en\nb\né fr\n", "utt2lang:2: b needs one word"),
        ("utt2lang", "a en\nb old norse\né fr\n", "utt2lang:2: b needs one word"),
        ("utt2lang", "a en\nb -\né fr\n", "utt2lang:2: b has the label '-'"),
        ("utt2spk", "a s\nb s\0\né s\n", "utt2spk:2: b needs one word"),
        ("utt2spk", "a s\nb s\né s\nz s\n", "utt2spk:4: z has no line in segments"),
        ("segments", "a r1 -1 2\nb r1 0 1\né r2 1 2\n", "segments:1: a needs 0 <= start < end"),
        ("segments", "a r1 0 nan\nb r1 0 1\né r2 1 2\n", "segments:1: a needs 0 <= start < end"),
        ("segments", "a r1 0 2,5\nb r1 0 1\né r2 1 2\n", "segments:1: a needs `recording start end`"),
        ("segments", "a r1 0 80000\nb r1 0 1\né r2 1 2\n", "segments:1: a lies past the limit"),
        (
            "segments",
            "a r1 0 1 A\nb r1 0 1\né r2 1 2\n",
            "segments:1: a may have only a channel, counted from 0",
        ),
        ("segments", "a r9 0 1\nb r1 0 1\né r2 1 2\n", "segments:1: recording r9 is not in wav.scp"),
        ("wav.scp", "r1 x.wav\nr2 |\n", "wav.scp:2: r2 has no path or command"),
        ("wav.scp", "r1 x.wav\nr2 y\0.wav\n", "wav.scp:2: r2 has a NUL"),
        pytest.param("text", "a " + "x" * 1_000_000, "text:1: a line may have", id="long line"),
    ],
)
def test_a_fault_is_one_problem_with_its_line(tmp_path, name, text, message):
    _, problems = inspect_data_dir(write(tmp_path, TABLES | {name: text}))
    assert len(problems) == 1
    assert message in problems[0]


def test_a_missing_table_is_one_problem(tmp_path):
    (write(tmp_path, TABLES) / "wav.scp").unlink()
    assert inspect_data_dir(tmp_path)[1] == [f"{tmp_path}/wav.scp: No such file or directory"]


@pytest.mark.parametrize("absent", [["wav.scp"], ["wav.scp", "segments"]])
def test_a_data_dir_may_have_no_audio(tmp_path, absent):
    write(tmp_path, {name: text for name, text in TABLES.items() if name not in absent})
    data = read_data_dir(tmp_path, needs_audio=False)
    assert [(u.id, u.speaker) for u in data.utterances] == [("a", "s1"), ("b", "s1"), ("é", "李")]
    assert [u.recording for u in data.utterances] == (
        ["a", "b", "é"] if "segments" in absent else ["r1", "r1", "r2"]
    )
    data.write(tmp_path / "copy")
    assert read_data_dir(tmp_path / "copy", needs_audio=False) == data


def test_too_many_languages_are_refused(tmp_path):
    rows = "".join(f"u{n} x{n}\n" for n in range(501))
    with pytest.raises(DataError, match="501 languages"):
        read_data_dir(write(tmp_path, dict.fromkeys(("wav.scp", "utt2spk", "utt2lang"), rows)))


def test_a_relative_path_is_found_from_another_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "data" / "train").mkdir(parents=True)
    (tmp_path / "a.wav").touch()
    monkeypatch.chdir("/")
    data = read_data_dir(write(folder, {"wav.scp": "a a.wav\nb a.wav:12"}), labelled=False)
    assert data.recordings == {"a": str(tmp_path / "a.wav"), "b": f"{tmp_path}/a.wav:12"}


@pytest.mark.parametrize("name", ["date |", "a\nb.wav", "a.wav ", "\udce9.wav"])
def test_names_that_wav_scp_would_misread_are_refused(name):
    with pytest.raises(DataError, match="rename"):
        file_entry(Path(name))


words = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6)
times = st.integers(0, 10**6).map(lambda n: n / 100)


@seeded
@given(st.dictionaries(words, st.tuples(words, words, times, st.lists(words, max_size=3)), min_size=1))
def test_what_is_written_is_read_back_and_sorted_as_in_the_c_locale(rows):
    utterances = [
        Utterance(key, recording, speaker, "en", start, 10001, " ".join(text))
        for key, (recording, speaker, start, text) in sorted(rows.items())
    ]
    data = DataDir({u.recording: f"/{u.recording}.wav" for u in utterances}, utterances)
    with tempfile.TemporaryDirectory() as name:
        data.write(Path(name))
        assert read_data_dir(Path(name)) == data
        keys = [line.split()[0] for line in Path(name, "utt2spk").read_bytes().splitlines()]
    assert keys == sorted(keys)


@seeded
@given(st.sampled_from(sorted(TABLES)), st.integers(0, 40), st.binary(max_size=4) | st.text().map(str.encode))
def test_damage_gives_problems_that_name_a_file_and_never_a_crash(table, place, junk):
    with tempfile.TemporaryDirectory() as name:
        path = write(Path(name), TABLES) / table
        path.write_bytes(path.read_bytes()[:place] + junk + path.read_bytes()[place + 1 :])
        data, problems = inspect_data_dir(Path(name))
    assert problems or len(data.utterances) == 3
    assert all(problem.startswith(name) for problem in problems)
