"""Small corpora of synthetic speech, laid out like the real ones."""

import os
import subprocess

import numpy as np
import soundfile

from asmlid.local.corpora.demo import speak_utterances
from asmlid.local.corpora.synthesis import RATE

# Language: the demo's label, CallFriend's file prefix, and its releases with NIST's labels.
LRE96 = {
    "arabic": ("ar", "ar", {49: "arabic.egyptian"}),
    "english": ("en", "en", {46: "english.am.gen", 47: "english.am.south"}),
    "farsi": ("fa", "fa", {50: "farsi"}),
    "french": ("fr", "fr", {48: "french"}),
    "german": ("de", "ge", {51: "german"}),
    "hindi": ("hi", "hi", {52: "hindi"}),
    "japanese": ("ja", "ja", {53: "japanese"}),
    "korean": ("ko", "ko", {54: "korean"}),
    "mandarin": ("zh-CN", "ma", {55: "mandarin.north", 56: "mandarin.taiwan"}),
    "spanish": ("es", "sp", {57: "spanish.carib", 58: "spanish.highland"}),
    "tamil": ("ta", "ta", {59: "tamil"}),
    "vietnamese": ("vi", "vi", {60: "vietnamese"}),
}


def speech(language, part, count, seconds):
    """`count` recordings of exactly that length, each in the next voice."""
    spoken = speak_utterances(LRE96[language][0], part, count, seconds)
    return [samples[: int(seconds * RATE)] for _, _, samples in spoken]


def write_sphere(path, samples, subtype="ULAW"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE, subtype, format="NIST")


def make_lre96(root, languages=("english", "german", "mandarin"), calls=3, call_seconds=50, trials=2):
    """Return the CallFriend and LDC2006S31 folders. Preparing them needs --allow-incomplete.

    A language has `calls` calls in train, one in devtest and one in evltest, and `trials` of each length.
    """
    callfriend, lre = root / "callfriend", root / "LDC2006S31"
    keys = {3: [], 10: [], 30: []}
    for language in languages:
        _, prefix, labels = LRE96[language]
        releases = list(labels)
        parts = ["train"] * calls + ["devtest", "evltest"]
        sides = speech(language, "train", 2 * len(parts), call_seconds)
        for n, part in enumerate(parts):
            folder = callfriend / f"LDC96S{releases[n % len(releases)]}" / "data" / part
            write_sphere(folder / f"{prefix}_{4000 + n}.sph", np.stack(sides[2 * n : 2 * n + 2], axis=1))
        for n, samples in enumerate(speech(language, "test", trials, 30)):
            for seconds, key in keys.items():
                name = f"{prefix}{n:02d}"
                write_sphere(lre / f"data/lid96e1/test/{seconds}/{name}.sph", samples[-seconds * RATE :])
                key.append(f"{name} {labels[releases[n % len(releases)]]}\n")
    for seconds, key in keys.items():
        (lre / f"data/lid96e1/test/{seconds}/seg_lang.ndx").write_text("".join(key))
    return callfriend, lre


def make_ogi(root, languages=("english", "german"), calls=4, test_calls=2, call_seconds=36):
    """Return the LDC94S17 folder. A language has `calls` in train.lst and one in devtest.lst."""
    corpus = root / "LDC94S17"
    lists = {"train": [], "devtest": [], "evaltest": []}
    for language in languages:
        parts = ["train"] * calls + ["devtest"] + ["evaltest"] * test_calls
        recordings = speech(language, "train", calls + 1, call_seconds)
        recordings += speech(language, "test", test_calls, call_seconds)
        for number, (part, samples) in enumerate(zip(parts, recordings, strict=True), 8):
            call = f"{language[:2]}{number:03d}"
            for kind, response in zip(("htl", "stb"), np.split(samples, [len(samples) // 4]), strict=True):
                write_sphere(
                    corpus / f"calls/{language}/{number // 10:02d}/{call}{kind}.wav", response, "PCM_16"
                )
            lists[part].append(f"{len(lists[part]) + 1} {call} htl stb\n")
    (corpus / "trn_test").mkdir()
    for part, lines in lists.items():
        (corpus / "trn_test" / f"{part}.lst").write_text("".join(lines))
    return corpus


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=asmlid", "-c", "user.email=", *arguments]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()


def serve_sample(folder):
    """Make the folder a repository, and return the environment in which it stands for the public sample."""
    git(folder, "init")
    for setting in ("allowFilter", "allowAnySHA1InWant"):
        git(folder, "config", f"uploadpack.{setting}", "true")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add clips")
    return os.environ | {
        "CV_SAMPLE_URL": folder.as_uri(),
        "CV_SAMPLE_COMMIT": git(folder, "rev-parse", "HEAD"),
    }
