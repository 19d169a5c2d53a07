"""Audio as Kaldi's baselines take it: at its own level, with Kaldi's voice activity detection (VAD)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import kaldi_wav, mfcc_command
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.errors import JobError
from asmlid.utils.kaldi import run as kaldi
from asmlid.utils.sets.units import Piece

SLIDING_MEAN = ["apply-cmvn-sliding", "--norm-vars=false", "--center=true", "--cmn-window=300"]

# A model of release 0.1.0 has no file of VAD settings. It had these, and heard all audio at one level.
_FORMAT_1_VAD = ["--vad-energy-threshold=5.5", "--vad-energy-mean-scale=0.5"]


@dataclass(frozen=True)
class Waves:
    """Pieces of audio in a Kaldi archive, with their MFCCs and VAD decisions in archives beside it."""

    folder: Path
    mfcc_conf: Path
    vad_conf: Path
    rate: int
    log: Path

    def write(self, pieces: Iterable[tuple[str, Piece]]) -> list[str]:
        """Make the archives `wav`, `mfcc` and `vad`, and return the utterance that each piece belongs to."""
        self.folder.mkdir(parents=True, exist_ok=True)
        owners, masks, format_1 = [], [], not self.vad_conf.exists()
        with (self.folder / "wav").open("wb") as file:
            for number, (key, piece) in enumerate(pieces):
                owners.append(key)
                masks.append(piece.mask)
                file.write(archive_entry(f"{number:09d}", kaldi_wav(piece, keep_level=not format_1)))
        if not owners:
            return owners
        self.run("mfcc", self.mfcc(self.mfcc_conf), ["copy-feats", "ark:-", self.archive("mfcc")])
        options = _FORMAT_1_VAD if format_1 else [f"--config={self.vad_conf}"]
        found = self._read("vad", owners, ["compute-vad", *options, self.archive("mfcc"), "ark:-"])
        with (self.folder / "vad").open("wb") as file:
            for number, (voiced, mask) in enumerate(zip(found, masks, strict=True)):
                # Kaldi would drop speech that is too quiet for its VAD. Our detector's frames serve instead.
                frames = voiced if voiced.any() else mask[: len(voiced)].astype(np.float32)
                file.write(archive_entry(f"{number:09d}", frames))
        return owners

    def features(
        self, owners: list[str], *commands: kaldi.Command
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """For each piece: its utterance, what the commands make of it, and which frames are voiced."""
        if not owners:
            return
        with (self.folder / "vad").open("rb") as file:
            found = self._read("features", owners, *commands)
            for matrix, key, (_, voiced) in zip(found, owners, read_archive(file), strict=True):
                yield key, matrix, voiced > 0

    def archive(self, name: str) -> str:
        """Kaldi's specifier for one of the archives."""
        return f"ark:{self.folder / name}"

    def run(self, name: str, *commands: kaldi.Command) -> None:
        """Run a pipeline, with a log of that name."""
        kaldi.run(self._log_for(name), *commands)

    def mfcc(self, conf: Path, *options: str) -> kaldi.Command:
        """The command that analyses the audio anew."""
        return mfcc_command(conf, self.rate, *options, source=self.archive("wav"))

    def _log_for(self, name: str) -> Path:
        return self.log.with_suffix(f".{name}.log")

    def _read(self, name: str, owners: list[str], *commands: kaldi.Command) -> Iterator[np.ndarray]:
        # The status of compute-vad is 1 if no frame is voiced. Every piece is accounted for here instead.
        with kaldi.stream(self._log_for(name), *commands, allow=1) as output:
            found = read_archive(output)
            for number, owner in enumerate(owners):
                key, array = next(found, ("", None))
                if array is None or key != f"{number:09d}":
                    raise JobError(f"Kaldi made no features for {owner}; see {self._log_for(name)}")
                yield array
