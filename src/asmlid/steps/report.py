"""`asmlid report`: the printed table, results.json and report.html."""

import platform
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from asmlid import __version__
from asmlid.local.evaluation.results import evaluate, format_results
from asmlid.local.evaluation.scores import Scores
from asmlid.local.evaluation.tables import format_paper_tables
from asmlid.local.evaluation.trials import Trials
from asmlid.local.report.html import write_report
from asmlid.local.voices import speakers_unknown
from asmlid.steps.classifiers import load_classifier
from asmlid.steps.descriptions import CLASSIFIER, PAPERS, PREVIOUS, Trained, read_description
from asmlid.steps.example import example_lines
from asmlid.steps.export import vectorizers_of
from asmlid.steps.vectors import load_vectorizer
from asmlid.utils.audio import join
from asmlid.utils.config.schema import Config
from asmlid.utils.datadir import read_data_dir
from asmlid.utils.files import read_json, write_json
from asmlid.utils.kaldi.install import kaldi_version
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.tokenizer_dir import SETTINGS
from asmlid.utils.stamps import Builder, Stamp, ancestors, sources_of
from asmlid.utils.stamps.code import changed_files

_MARKERS = 8
_SYSTEMS_WITH_MARKERS = 3


@dataclass
class About:
    """What a run's options add to its report."""

    command: str = ""
    notes: list[str] = field(default_factory=list)
    open_set: bool = False
    embed_audio: bool = False


def report(
    builder: Builder, folders: Sequence[Path], tests: Sequence[Path], out: Path, config: Config, about: About
) -> None:
    """`folders` are outputs of `calibrate`, named after their systems. Their stamps tell what made them."""
    builder.require([*folders, *tests])
    systems = {folder.name: folder for folder in folders}
    parts = {title: part for folder in tests for title, part in _titled_trials(AudioSet(folder)).items()}
    trials = {title: test for title, (_, test) in parts.items()}
    scores = {name: _read_scores(folder, parts) for name, folder in systems.items()}
    history = dict(ancestors(folders))
    old_code = {str(path): stamp.version for path, stamp in history.items() if changed_files(stamp.code)}
    notes = [*about.notes, *dict.fromkeys(stamp.note for stamp in history.values() if stamp.note)]
    if old_code:
        notes.append(
            f"{len(old_code)} outputs of older code were kept; `old_code` in results.json lists them."
        )
    markers = ((name, _markers(folder)) for name, folder in systems.items())

    papers = {name: _papers_scores(folder, parts) for name, folder in systems.items()}
    result: dict[str, Any] = evaluate(scores, trials, config.run.baselines, about.open_set, papers) | {
        "command": about.command or builder.command,
        "versions": {"asmlid": __version__, "kaldi": kaldi_version(), "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "old_code": old_code,
        "configuration": _configuration(config, systems, history),
        "notes": notes,
        "markers": dict(islice((pair for pair in markers if pair[1]), _SYSTEMS_WITH_MARKERS)),
        "tables": msgspec.to_builtins(list(config.tables.values())),
        "pretrained": [
            name
            for name, folder in systems.items()
            if any(stamp.outside_model for _, stamp in ancestors([folder]))
        ],
        "stage_seconds": _stage_seconds(history),
    }

    def read_audio(title: str, key: str) -> tuple[np.ndarray, int]:
        clip = next(clip for clip in parts[title][0].clips if clip.id == key)
        return join(clip.blocks()), clip.rate

    result["plots"] = write_report(out, result, scores, trials, read_audio if about.embed_audio else None)
    write_json(out / "results.json", result)
    _forget_previous(out / PREVIOUS)
    sections = [format_results(result), format_paper_tables(result["tables"], result), "\n".join(notes)]
    sections.append(f"Report: {out / 'report.html'}")
    # A command comes from a run of the recipe, whose first system with audio has just been exported.
    if about.command and (out / "model/model.json").exists():
        sections.append(
            example_lines(out, AudioSet(tests[0]), read_json(out / "model/model.json")["languages"])
        )
    print("", *filter(None, sections), sep="\n\n")


def _titled_trials(audio: AudioSet) -> dict[str, tuple[AudioSet, Trials]]:
    """A set under its own name, or cuts a length at a time."""
    data = read_data_dir(audio.folder, needs_audio=False)
    lengths, seconds = audio.table("utt2length"), audio.table("utt2dur")
    whole = AudioSet(sources_of(audio.folder, "data")[0]) if lengths else audio
    known = not speakers_unknown(whole.table("utt2spk"), whole.table("utt2uniq"))
    by_length = defaultdict(list)
    for utterance in data.utterances:
        by_length[float(lengths.get(utterance.id, 0))].append(utterance)
    return {
        f"{whole.name}_{length:g}s" if length else audio.name: (
            audio,
            Trials(
                labels={u.id: u.label for u in utterances},
                speakers={u.id: u.speaker for u in utterances if known},
                seconds={u.id: float(seconds[u.id]) for u in utterances if u.id in seconds},
                sources={u.id: data.recordings.get(u.recording, "") for u in utterances},
                starts={u.id: u.start for u in utterances if not u.is_whole},
            ),
        )
        for length, utterances in sorted(by_length.items())
    }


def _read_scores(folder: Path, parts: dict[str, tuple[AudioSet, Trials]]) -> dict[str, Scores]:
    """A system of the user's own tokens has no scores for cuts."""
    paths = {title: folder / f"{audio.name}.tsv" for title, (audio, _) in parts.items()}
    return {
        title: Scores.read(paths[title]).select(trials.ids, folder.name)
        for title, (audio, trials) in parts.items()
        if paths[title].exists() or title == audio.name
    }


def _papers_scores(folder: Path, parts: dict[str, tuple[AudioSet, Trials]]) -> dict[str, Scores]:
    """The scores that `apply --papers` left beside those that were calibrated. A fusion has none."""
    members = [raw.parent for raw in sources_of(folder, "dev_scores")]
    found = {}
    for title, (audio, _) in parts.items() if len(members) == 1 else ():
        raw, papers = (place / f"{audio.name}.tsv" for place in (members[0], members[0] / PAPERS))
        # One that an earlier classifier of the same name left behind has other inputs.
        if papers.exists() and _fingerprints(papers) == _fingerprints(raw):
            found[title] = Scores.read(papers)
    return found


def _fingerprints(output: Path) -> list[str]:
    stamp = Stamp.read(output) or Stamp()
    return [known for inputs in stamp.sources.values() for _, known in inputs]


def _classifiers(scores: Path) -> list[Path]:
    return [folder for raw in sources_of(scores, "dev_scores") for folder in sources_of(raw, "classifier")]


def _configuration(config: Config, systems: dict[str, Path], history: dict[Path, Stamp]) -> dict[str, Any]:
    """The settings that the steps ran with, which a changed run.sh may have taken from elsewhere."""
    members = {name: _classifiers(folder) for name, folder in systems.items()}
    tables = {
        member.name: read_description(member, CLASSIFIER, Trained).system
        for member in chain(*members.values())
    }
    fusions = {
        name: {"kind": "fusion", "systems": [member.name for member in members[name]]} for name in systems
    }
    return {
        "systems": fusions | tables,
        "tokenizers": {
            path.name: read_json(path / SETTINGS) for path in history if (path / "units.txt").exists()
        },
        "data": msgspec.to_builtins(config.data),
        "calibration": msgspec.to_builtins(config.calibration),
    }


def _stage_seconds(history: dict[Path, Stamp]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for stamp in sorted(history.values(), key=lambda stamp: stamp.stage):
        seconds[stamp.stage.split(maxsplit=1)[-1] if stamp.stage else "by hand"] += stamp.seconds
    return {stage: round(total, 1) for stage, total in seconds.items()}


def _markers(scores: Path) -> dict[str, list[str]]:
    """By language, the n-grams that mark it, if the system is no fusion and its rows count units."""
    classifiers = _classifiers(scores)
    if len(classifiers) != 1:
        return {}
    trained = read_description(classifiers[0], CLASSIFIER, Trained)
    if not trained.streams[0].n_units:
        return {}
    vectorizer, tokenizer = load_vectorizer(next(vectorizers_of(classifiers[0])))
    ngrams = vectorizer.markers(load_classifier(classifiers[0], trained, 0), _MARKERS)
    spelled = (
        [" ".join(tokenizer.inventory[unit] for unit in ngram) for ngram in of_language]
        for of_language in ngrams
    )
    return dict(zip(trained.languages, spelled, strict=False))


def _forget_previous(folder: Path) -> None:
    for path in [*folder.glob("plots/*"), folder / "report.html", folder / "results.json"]:
        path.unlink(missing_ok=True)
    for path in (folder / "plots", folder):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
