"""What a reader of the results must know. The run prints these notes, and the report shows them."""

from collections.abc import Iterator

from asmlid.local.folds import assign_folds, imported_tables
from asmlid.local.ready_made_speakers import heard_speakers
from asmlid.local.voices import speakers_unknown
from asmlid.recipe.sets import Sets
from asmlid.recipe.tokenizers import Tokenizers
from asmlid.utils.config import schema
from asmlid.utils.errors import listing
from asmlid.utils.sets.tokenizer_dir import read_settings


def data_notes(sets: Sets) -> Iterator[str]:
    plan = sets.plan
    if plan.synthetic:
        yield "The speech is synthetic (eSpeak NG). These figures say nothing about real speech."
    if plan.allow_overlap:
        yield "--allow-overlap was given: test speakers may have been heard in training."
    for name, source in plan.sources.items():
        audio = sets.audio(name)
        if bad := audio.table("bad_audio"):
            fate = "are left out" if source.training else "count as errors"
            yield (
                f"{len(bad)} utterance(s) of {name} have bad audio or no speech and {fate}: "
                f"{listing(bad, 5)}. The causes are in {audio.folder / 'bad_audio'}."
            )
    train = sets.audio(plan.train)
    if speakers_unknown(train.table("utt2spk"), train.table("utt2uniq")):
        yield (
            f"The speakers of {plan.train} are unknown, so one voice may be on both sides of a split. "
            "The error may then be too low, and the model too sure."
        )
    if lone := assign_folds(train, sets.config.calibration.folds)[1]:
        yield f"{listing(lone)}: only one speaker or call, so the folds share it and are too optimistic."
    if not plan.tests:
        yield (
            f"There is no test set: results are cross-validated over {sets.config.calibration.folds} "
            "folds of speakers. A tokenizer that was trained on this audio has heard every fold."
        )


def tokenizer_notes(tokenizers: Tokenizers, names: list[str]) -> Iterator[str]:
    sets, cross_validated = tokenizers.sets, not tokenizers.plan.tests
    if (
        cross_validated
        and any(map(tokenizers.is_ready_made, names))
        and (heard := heard_speakers(imported_tables(sets.audio(sets.plan.train))))
    ):
        yield f"The ready-made tokenizers have heard {len(heard)} of the speakers, which flatters the result."
    for name in names:
        settings = tokenizers.settings[name]
        if tokenizers.is_ready_made(name):
            why = (
                "the data has no usable `text`"
                if isinstance(settings, schema.Api)
                else "--acoustic was not given"
            )
            yield f"Tokenizer {name} is the ready-made one, trained on Common Voice, since {why}."
        elif isinstance(settings, schema.Api):
            yield f"Tokenizer {name} has the phones of {listing(tokenizers.recognisers(name))}."
        elif isinstance(settings, schema.Network):
            targets = "phones" if tokenizers.learns_from_text(name) else "ASM units, for want of `text`,"
            yield f"Tokenizer {name} learned {targets} on {tokenizers.training_sets(name)[0]}."
        elif isinstance(settings, schema.Encoder):
            yield f"Tokenizer {name} rests on the pretrained model {settings.model}."
        elif isinstance(settings, schema.Extractor):
            sized = read_settings(tokenizers.folder(name))
            assert isinstance(sized, schema.Extractor)
            yield (
                f"Baseline {name}: a diagonal UBM of {sized.gaussians} Gaussians, i-vectors of "
                f"{sized.dimension} dimensions, {'linear' if sized.vtln else 'no'} VTLN, flat priors."
            )
