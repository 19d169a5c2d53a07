"""What Kaldi's validate_data_dir.sh demands with --no-feats, --no-text and --no-wav. The script itself is
not in Kaldi's conda package. Tables are compared as bytes, as in the C locale."""

import re

BY_UTTERANCE = ("text", "segments", "utt2lang", "utt2uniq", "utt2dur", "utt2num_frames", "feats.scp")


def broken_rules(folder):
    """The rules that a data dir breaks, in words."""
    return [f"{folder}: {rule}" for rule, holds in _rules(folder) if not holds]


def _rules(folder):
    names = ("utt2spk", "spk2utt", "wav.scp", "reco2file_and_channel", *BY_UTTERANCE)
    content = {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}
    rows = {name: [line.split() for line in text.splitlines()] for name, text in content.items()}
    keys = {name: [row[0] for row in table] for name, table in rows.items()}
    for name in rows:
        yield f"{name} ends in a newline", content[name].endswith(b"\n")
        yield f"{name} is sorted, without repeats", keys[name] == sorted(set(keys[name]))
    pairs, by_speaker = rows["utt2spk"], rows.get("spk2utt", [])
    yield "utt2spk has two fields", all(len(row) == 2 for row in pairs)
    yield "utt2spk is sorted by speaker too", pairs == sorted(pairs, key=lambda row: row[1])
    yield "spk2utt matches utt2spk", pairs == [[key, speaker] for speaker, *own in by_speaker for key in own]
    for name in rows.keys() & BY_UTTERANCE:
        yield f"{name} has every utterance", keys[name] == keys["utt2spk"]
    for name in rows.keys() & {"utt2dur", "utt2num_frames"}:
        yield f"{name} is above 0", all(float(value) > 0 for _, value in rows[name])
    text = content.get("text", b"").decode()
    yield "text has no reserved word", not re.search(r"(?<!\w)(<s>|</s>|#0)(?!\w)", text)
    yield "text has no odd spaces or controls", not re.search(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\x7f]", text)
    recordings = keys["utt2spk"]
    if segments := rows.get("segments"):
        recordings = sorted({row[1] for row in segments})
        yield "segments come with wav.scp", "wav.scp" in rows
        yield "segments have four fields", all(len(row) == 4 for row in segments)
        yield "segments end after they start", all(float(row[3]) > float(row[2]) for row in segments)
    if "wav.scp" in rows:
        yield "wav.scp has exactly the recordings", keys["wav.scp"] == recordings
        yield "no path starts with a tilde", not any(row[1].startswith(b"~") for row in rows["wav.scp"])
        if calls := rows.get("reco2file_and_channel"):
            yield "every recording has a call", keys["reco2file_and_channel"] == recordings
            yield "channels are A or B", all(row[2:] in ([b"A"], [b"B"]) for row in calls)
