"""Stage 8: the printed table, results.json and report.html."""

import platform
from collections import defaultdict
from importlib.metadata import version

import msgspec

from asmlid import __version__
from asmlid.local.evaluation.results import Trials, evaluate, format_results
from asmlid.local.evaluation.scores import Scores
from asmlid.local.evaluation.tables import format_paper_tables
from asmlid.local.report.html import write_report
from asmlid.model.bundle import SCALING
from asmlid.model.streams import load_scaling
from asmlid.recipe.classifiers import load_classifier
from asmlid.recipe.notes import data_notes, tokenizer_notes
from asmlid.recipe.scoring import score_system
from asmlid.recipe.sets import Sets
from asmlid.recipe.systems import Systems
from asmlid.utils.config import schema
from asmlid.utils.files import write_json
from asmlid.utils.kaldi.install import kaldi_version
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.tokenizer_dir import read_units

_MARKERS = 8
_SYSTEMS_WITH_MARKERS = 3


def report(systems: Systems) -> None:
    sets, plan, config = systems.sets, systems.plan, systems.sets.config
    parts = _reported_sets(sets)
    trials = {title: own for title, (_, own) in parts.items()}
    scores = {
        system: {
            title: Scores.read(score_system(systems, system) / f"{name}.tsv").select(own.ids, system)
            for title, (name, own) in parts.items()
        }
        for system in plan.systems
    }
    members = plan.all_members
    used = plan.tokenizers(members.values())
    marked = [name for name in plan.systems if isinstance(members.get(name), schema.OnStrings | schema.Soft)]
    in_use = {
        "systems": {name: config.systems[name] for name in [*plan.systems, *members]},
        "tokenizers": used,
        "data": config.data,
        "calibration": config.calibration,
    }
    result = evaluate(scores, trials, config.run.baseline if config.run.baseline in plan.systems else None)
    result |= {
        "command": plan.command,
        "versions": {"asmlid": __version__, "kaldi": kaldi_version(), "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
        "configuration": msgspec.to_builtins(in_use),
        "notes": [*data_notes(sets), *tokenizer_notes(systems.tokenizers, list(used))],
        "markers": {name: _markers(systems, name) for name in marked[:_SYSTEMS_WITH_MARKERS]},
        "tables": msgspec.to_builtins(list(config.tables.values())),
        "pretrained": list(filter(plan.is_pretrained, plan.systems)),
        "stage_seconds": {
            name: round(sum(b.seconds.values()), 1) for name, b in sets.builders.items() if b.seconds
        },
    }
    result["plots"] = write_report(sets.exp, result, scores, trials)
    write_json(sets.exp / "results.json", result)
    sections = [
        format_results(result),
        format_paper_tables(result["tables"], result),
        "\n".join(result["notes"]),
    ]
    print("", *filter(None, sections), f"Report: {sets.exp / 'report.html'}", sep="\n\n")


def _reported_sets(sets: Sets) -> dict[str, tuple[str, Trials]]:
    """By title: the name of a score file, and its trials. Cuts are reported a length at a time."""
    plan = sets.plan
    parts = {
        name: (name, _trials(sets.audio(name), sets.audio(name).ids)) for name in plan.tests or [plan.train]
    }
    if not plan.tests:
        cuts, by_length = sets.audio(plan.cuts), defaultdict(list)
        for key, length in cuts.table("utt2length").items():
            by_length[length].append(key)
        for length in sorted(by_length, key=float):
            parts[f"{plan.dev or plan.train}_{length}s"] = plan.cuts, _trials(cuts, by_length[length])
    return parts


def _trials(audio: AudioSet, ids: list[str]) -> Trials:
    labels, speakers, seconds, segments, sources = (
        audio.table(name) for name in ("utt2lang", "utt2spk", "utt2dur", "segments", "wav.scp")
    )
    return Trials(
        labels={key: labels[key] for key in ids},
        speakers={key: speakers[key] for key in ids},
        seconds={key: float(seconds[key]) for key in ids},
        sources={key: sources.get(segments.get(key, key).split()[0], "") for key in ids},
    )


def _markers(systems: Systems, name: str) -> dict[str, list[str]]:
    member = systems.member(name)
    tokenizer, units = next((folder, read_units(folder)) for folder in member.tokenizers.values())
    folder = systems.classifier(name)
    classifier = load_classifier(member.settings, tokenizer, folder, folder / "log/markers.log")
    if scaling := systems.training_inputs(name)[0].scaling:
        ngrams = load_scaling(scaling / SCALING).markers(classifier.weights_, _MARKERS)
    else:
        ngrams = classifier.markers(_MARKERS)
    spelled = ([" ".join(units[unit] for unit in ngram) for ngram in own] for own in ngrams)
    return dict(zip(systems.sets.languages, spelled, strict=True))
