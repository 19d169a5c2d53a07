"""What a run's options mean for a reader of its results. Steps add their own notes in their stamps."""

from collections.abc import Iterator
from pathlib import Path

from asmlid.local.folds import imported_tables
from asmlid.local.ready_made_speakers import heard_speakers
from asmlid.local.voices import speakers_unknown
from asmlid.recipe.plan import Plan
from asmlid.utils.sets.audio_set import AudioSet


def run_notes(plan: Plan, exp: Path, folds: int, uses_ready_made: bool) -> Iterator[str]:
    """The run prints these after stage 0, and the report shows them."""
    if plan.synthetic:
        yield "The speech is synthetic (eSpeak NG). These figures say nothing about real speech."
    if plan.allow_overlap:
        yield "--allow-overlap was given: test speakers may have been heard in training."
    train = AudioSet(exp / "data" / plan.train)
    if speakers_unknown(train.table("utt2spk"), train.table("utt2uniq")):
        yield (
            f"The speakers of {plan.train} are unknown, so one voice may be on both sides of a split. "
            "The error may then be too low, and the model too sure."
        )
    if not plan.tests:
        yield (
            f"There is no test set: results are cross-validated over {folds} folds of speakers. "
            "A tokenizer that was trained on this audio has heard every fold."
        )
        if uses_ready_made and (heard := heard_speakers(imported_tables(train))):
            yield f"The ready-made tokenizers have heard {len(heard)} speakers, which flatters the result."
