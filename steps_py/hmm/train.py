"""The one HMM trainer: Viterbi training by Kaldi's binaries, from transcripts or from segmentations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.hmm.kaldi_files import compile_lexicon, topology
from asmlid.steps_py.hmm.model import HmmSet, alignment_of, units_of
from asmlid.steps_py.hmm.tokenizer import Hmm
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.errors import DataError
from asmlid.utils.files import atomic, write_table, write_text
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.progress import progress
from asmlid.utils.sets.feature_set import FeatureSet
from asmlid.utils.sets.string_set import Strings
from asmlid.utils.stamps import Workspace

SILENCE = "<sil>"
MAX_HOURS = 10.0
"""The speech that segment models train on by default: 300 frames for each of the paper's Gaussians."""

_LEAST_FRAMES_PER_STATE = 5
# A Gaussian with fewer frames keeps its parent's parameters, so a large model is safe on little speech.
_LEAST_OCCUPANCY = 30


def train_from_transcripts(
    workspace: Workspace, feats: FeatureSet, transcripts: Mapping[str, Sequence[Sequence[str]]], settings: Hmm
) -> tuple[HmmSet, Strings]:
    """Flat start on words given as phones, with optional silence between them. Returns the alignments too."""
    words = sorted({tuple(word) for utterance in transcripts.values() for word in utterance})
    units = [SILENCE, *sorted({phone for word in words for phone in word} - {SILENCE})]
    unit_ids, word_ids = ({name: i for i, name in enumerate(names)} for names in (units, words))
    trainer = _Trainer(workspace, "phones", feats.subset(transcripts), units, settings)
    return trainer.train(
        lexicon=[[unit_ids[phone] for phone in word] for word in words],
        pause=unit_ids[SILENCE],
        labels={
            key: np.array([word_ids[tuple(w)] for w in utterance]) for key, utterance in transcripts.items()
        },
        start=None,
    )


def train_from_segments(
    workspace: Workspace, title: str, feats: FeatureSet, segments: Strings, units: list[str], settings: Hmm
) -> tuple[HmmSet, Strings]:
    """Start from the given boundaries, then move them by forced alignment."""
    segments = {key: string for key, string in segments.items() if len(string.units)}
    trainer = _Trainer(workspace, title, feats.subset(segments), units, settings)
    labels = {key: string.units for key, string in segments.items()}
    return trainer.train([[unit] for unit in range(len(units))], None, labels, segments)


@dataclass(frozen=True)
class _Shard:
    """The files of one shard. Each iteration has its own, so that a killed run resumes exactly."""

    folder: Path
    log_stem: Path
    number: int

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.{self.number}"

    def log(self, name: str) -> Path:
        return Path(f"{self.log_stem}.{name}.{self.number}.log")

    @property
    def feats(self) -> str:
        return f"scp:{self.file('feats')}"


class _Trainer:
    def __init__(
        self, workspace: Workspace, title: str, feats: FeatureSet, units: list[str], settings: Hmm
    ) -> None:
        self.workspace, self.title, self.feats, self.units, self.settings = (
            workspace,
            title,
            feats,
            units,
            settings,
        )
        self.folder = workspace.work / f"{title}.hmm"
        self.pdfs = len(units) * settings.states
        feats.require(_LEAST_FRAMES_PER_STATE * self.pdfs, f"{workspace.out.name} with {len(units)} units")

    def train(
        self,
        lexicon: list[list[int]],
        pause: int | None,
        labels: dict[str, np.ndarray],
        start: Strings | None,
    ) -> tuple[HmmSet, Strings]:
        iterations, states = self.settings.iterations, self.settings.states
        self._initialise(lexicon, pause)
        parts = self.feats.shards()
        shards = [_Shard(self.folder, self.workspace.log / self.title, n) for n in range(1, len(parts) + 1)]
        tasks = [
            (
                shard,
                part,
                {k: labels[k] for k in part.entries},
                start and {k: start[k] for k in part.entries},
                states,
            )
            for shard, part in zip(shards, parts, strict=True)
        ]
        self.workspace.map(f"{self.title}.graphs", _prepare_shard, tasks)

        # A flat start must find the boundaries before the mixtures grow; given ones need only adjusting.
        flat_iterations = 0 if start else iterations // 3
        realign = {
            *range(1, flat_iterations + 1),
            *range(iterations - 2, flat_iterations, -4 if start else -3),
        }
        aligned = 0
        for iteration in progress(range(iterations), f"training {self.workspace.out.name}"):
            aligned = iteration if iteration in realign else aligned
            if not self._model(iteration + 1).exists():
                growth = (iteration + 1 - flat_iterations) / (0.7 * (iterations - flat_iterations))
                self._update(
                    shards, iteration, aligned, round(self.settings.gaussians ** np.clip(growth, 0, 1))
                )

        alignments: Strings = {}
        for shard in shards:
            with shard.file(f"ali.{aligned}").open("rb") as file:
                alignments |= {key: units_of(ids, states) for key, ids in read_archive(file, integers=True)}
        unaligned = dict.fromkeys(self.feats.entries.keys() - alignments.keys(), "")
        write_table(self.workspace.staging / f"unaligned.{self.title}", unaligned)
        return HmmSet.read_model(self._model(iterations), self.units), alignments

    def _model(self, iteration: int) -> Path:
        return self.folder / f"{iteration}.mdl"

    def _log(self, name: str) -> Path:
        return self.workspace.log / f"{self.title}.{name}.log"

    def _initialise(self, lexicon: list[list[int]], pause: int | None) -> None:
        sample = self.feats.sample(100_000)
        write_text(self.folder / "topo", topology(len(self.units), self.settings.states))
        compile_lexicon(lexicon, pause, self.folder / "L.fst", self._log("lexicon"))
        options = f"--train-feats={sample.write_scp(self.folder / 'sample.scp')}"
        dimension = next(iter(sample))[1].shape[1]
        kaldi.run(
            self._log("init"),
            ["gmm-init-mono", options, self.folder / "topo", dimension, self._model(0), self.folder / "tree"],
        )

    def _update(self, shards: list[_Shard], iteration: int, aligned: int, gaussians: int) -> None:
        tasks = [(shard, iteration, aligned) for shard in shards]
        accumulators = [
            p for p in self.workspace.map(f"{self.title}.acc.{iteration}", _accumulate, tasks) if p
        ]
        if not accumulators:
            raise DataError(f"no utterance fits its transcript; see {shards[0].log(f'align.{aligned}')}")
        # Without a power or a least count, every state gets the same number of Gaussians.
        options = [f"--mix-up={self.pdfs * gaussians}", "--power=0", "--min-count=-1"]
        options += ["--remove-low-count-gaussians=false", "--perturb-factor=0.1"]
        options.append(f"--min-gaussian-occupancy={_LEAST_OCCUPANCY if gaussians > 1 else 3}")
        with atomic(self._model(iteration + 1)) as updated:
            kaldi.run(
                self._log(f"update.{iteration}"),
                ["gmm-sum-accs", "-", *accumulators],
                ["gmm-est", *options, self._model(iteration), "-", updated],
            )
        for path in accumulators:
            path.unlink()


def _prepare_shard(
    shard: _Shard, feats: FeatureSet, labels: dict[str, np.ndarray], start: Strings | None, states: int
) -> None:
    feats.write_scp(shard.file("feats"))
    graphs, alignments = f"ark:{shard.file('graphs')}", shard.file("ali.0")
    inputs = [shard.folder / name for name in ("tree", "0.mdl", "L.fst")]
    kaldi.run(
        shard.log("graphs"),
        ["compile-train-graphs", "--reorder=false", "--batch-size=10", *inputs, "ark:-", graphs],
        stdin=(archive_entry(key, (words + 1).astype(np.int32)) for key, words in labels.items()),
    )
    if start:
        alignments.write_bytes(
            b"".join(archive_entry(key, alignment_of(s, states)) for key, s in start.items())
        )
    else:
        kaldi.run(
            shard.log("align.0"), ["align-equal-compiled", graphs, shard.feats, f"ark:{alignments}"], allow=1
        )


def _accumulate(shard: _Shard, iteration: int, aligned: int) -> Path | None:
    model, alignments = shard.folder / f"{iteration}.mdl", shard.file(f"ali.{aligned}")
    if iteration == aligned > 0:
        options = ["--transition-scale=1", "--acoustic-scale=0.1", "--self-loop-scale=0.1"]
        options += ["--beam=8", "--retry-beam=40"]
        arguments = [model, f"ark:{shard.file('graphs')}", shard.feats, f"ark:{alignments}"]
        kaldi.run(shard.log(f"align.{aligned}"), ["gmm-align-compiled", *options, *arguments], allow=1)
    if not alignments.stat().st_size:
        return None
    statistics = shard.file(f"acc.{iteration}")
    kaldi.run(
        shard.log(f"acc.{iteration}"),
        ["gmm-acc-stats-ali", model, shard.feats, f"ark:{alignments}", statistics],
    )
    return statistics
