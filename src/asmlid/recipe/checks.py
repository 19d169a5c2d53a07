"""What a run refuses: first from the user's tables, and again once their audio has been decoded."""

from pathlib import Path

from asmlid.local.corpora.others import with_others
from asmlid.local.folds import imported_tables
from asmlid.local.ready_made_speakers import refuse_heard
from asmlid.local.voices import refuse_overlap
from asmlid.recipe.plan import Plan
from asmlid.utils.datadir import DataDir, case_clashes, read_data_dir
from asmlid.utils.errors import DataError, listing
from asmlid.utils.sets.audio_set import AudioSet


def read_sources(plan: Plan) -> dict[str, DataDir]:
    """The user's data dirs, by set name."""
    labelled = (plan.train, plan.dev, *plan.tests)
    data = {
        name: read_data_dir(Path(source.folder), labelled=name in labelled, needs_audio=plan.needs_audio)
        for name, source in plan.sources.items()
    }
    if plan.others:
        others = read_data_dir(Path(plan.others), labelled=False, needs_audio=plan.needs_audio)
        data[plan.train] = with_others(data[plan.train], others, Path(plan.others))
    return data


def check_tables(plan: Plan, data: dict[str, DataDir]) -> None:
    """Refuse what is wrong before any audio is read."""
    known = sorted({utterance.language for utterance in data[plan.train].utterances})
    if len(known) < 2:
        raise DataError(
            f"{plan.sources[plan.train].folder}/utt2lang: has only {known[0]}; it takes two languages"
        )
    for name in filter(None, [*plan.tests, plan.dev]):
        for language, key in {u.language: u.id for u in reversed(data[name].utterances)}.items():
            twin = case_clashes([*known, language]).get(language)
            if twin or not (language in known or (plan.open_set and name != plan.dev)):
                cause = f"differs only in case from {twin!r} of" if twin else "is not among the languages of"
                remedy = "" if twin or name == plan.dev else "; if it is an unknown language, pass --open-set"
                raise DataError(
                    f"{data[name].origins['utt2lang', key]}: {language!r} {cause} "
                    f"the training set ({listing(known, 30)}){remedy}"
                )
    _check_overlap(plan, data)


def check_imported(plan: Plan, exp: Path, uses_ready_made: bool) -> None:
    """Refuse what only the audio shows: a copy under another name, or a language without speech."""
    data = {name: imported_tables(AudioSet(exp / "data" / name)) for name in plan.sources}
    _check_overlap(plan, data)
    for name in plan.tests if uses_ready_made and not plan.allow_overlap else []:
        refuse_heard(data[name], plan.sources[name].folder)
    given = read_data_dir(Path(plan.sources[plan.train].folder), needs_audio=False).utterances
    if lost := {u.language for u in given} - {u.language for u in data[plan.train].utterances}:
        bad = exp / "data" / plan.train / "bad_audio"
        raise DataError(f"no training audio of {listing(sorted(lost))} has any speech; see {bad}")


def _check_overlap(plan: Plan, data: dict[str, DataDir]) -> None:
    pairs = [(name, test) for name, source in plan.sources.items() if source.training for test in plan.tests]
    pairs += [(plan.train, plan.dev)] if plan.dev else []
    for name, test in [] if plan.allow_overlap else pairs:
        refuse_overlap(data[name], plan.sources[name].folder, data[test], plan.sources[test].folder)
