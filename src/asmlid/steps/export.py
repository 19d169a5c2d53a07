"""`asmlid export`: a model folder out of an experiment."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asmlid.model.bundle import CALIBRATION, SCALING, StoredMember, StoredStream, write_bundle
from asmlid.steps.classifiers import classifier_file
from asmlid.steps.descriptions import CLASSIFIER, Trained, read_description
from asmlid.tables import read_tokenizer
from asmlid.utils.errors import ConfigError, listing
from asmlid.utils.files import read_json
from asmlid.utils.stamps import Builder, Workspace, ancestors, sources_of


def export(builder: Builder, exp: Path, system: str, out: Path) -> None:
    """Gather all that made a system's scores, by following their stamps."""
    scores = exp / "scores" / system
    if not (scores / CALIBRATION).exists():
        known = sorted(path.parent.name for path in exp.glob(f"scores/*/{CALIBRATION}"))
        raise ConfigError(f"{exp} has no system `{system}`; it has {listing(known) or 'no finished one'}")
    # The parts must still be those that were calibrated. Which code made them is of no account here.
    replace(builder, exp=exp.resolve(), allow_old_code=True).require([scores])
    classifiers = [source_of(raw, "classifier") for raw in sources_of(scores, "dev_scores")]
    members = [_member(folder) for folder in classifiers]
    trained = read_description(classifiers[0], CLASSIFIER, Trained)
    decoded = (
        output / "audio.json" for output, _ in ancestors(classifiers) if (output / "utt2samples").exists()
    )
    rate = read_json(next(decoded))["sample_rate"]

    def make(workspace: Workspace) -> None:
        write_bundle(workspace.staging, system, trained.languages, rate, members, scores / CALIBRATION)

    builder.build(out, make, system, scores=scores, classifiers=classifiers)


def source_of(output: Path, role: str) -> Path:
    """The one input that an output's step must have had in that role."""
    if not (found := sources_of(output, role)):
        raise ConfigError(
            f"{output}: was not made from a {role} by one of asmlid's steps, so no model can repeat it"
        )
    return found[0]


def vectorizers_of(classifier: Path) -> Iterator[Path]:
    """The folder of each stream's vectorizer. Counts are their own."""
    return (next(iter(sources_of(rows, "vectorizer")), rows) for rows in sources_of(classifier, "vectors"))


def _member(folder: Path) -> StoredMember:
    trained, streams = read_description(folder, CLASSIFIER, Trained), []
    for number, (rows, vectorizer) in enumerate(zip(trained.streams, vectorizers_of(folder), strict=False)):
        tokenizer = source_of(vectorizer, "tokenizer")
        if not read_tokenizer(tokenizer).hears_audio:
            raise ConfigError(
                f"{folder.name} rests on your own vectors or units, so it cannot be a model of audio"
            )
        scaling = vectorizer / SCALING if rows.scaling else None
        streams.append(StoredStream(rows.recogniser, tokenizer, scaling, classifier_file(folder, number)))
    # The rows decide the vectorizer, whichever table the classifier was trained by.
    first = trained.streams[0]
    settings = {key: value for key, value in trained.system.items() if key != "kind"}
    return StoredMember(folder.name, {"tokenizer": first.tokenizer} | settings | first.settings, streams)
