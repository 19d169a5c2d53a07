"""The baseline's features: energy VAD, a VTLN warp for each piece of audio, and shifted delta cepstra."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import Audio, join_pieces, kaldi_wav, mfcc_command, spoken_pieces
from asmlid.utils.archives import archive_entry, read_archive
from asmlid.utils.errors import JobError
from asmlid.utils.kaldi import run as kaldi

SDC_CONF, VTLN_CONF = "mfcc_sdc.conf", "mfcc_vtln.conf"
VTLN_FILES = ("final.lvtln", "adapted.dubm", "unadapted.dubm")

_SLIDING_MEAN = [
    "apply-cmvn-sliding",
    "--norm-vars=false",
    "--center=true",
    "--cmn-window=300",
    "ark:-",
    "ark:-",
]


@dataclass(frozen=True)
class Waves:
    """Pieces of audio in a Kaldi archive, with Kaldi's voice activity decisions beside it."""

    folder: Path
    conf_dir: Path
    rate: int
    log: Path

    def write(self, audio: Audio) -> dict[str, str]:
        """Return the utterance that each piece belongs to."""
        self.folder.mkdir(parents=True, exist_ok=True)
        owners: dict[str, str] = {}
        with (self.folder / "wav.ark").open("wb") as file:
            for key, piece in spoken_pieces(audio):
                owners[name := f"{len(owners):09d}"] = key
                file.write(archive_entry(name, kaldi_wav(piece)))
        if owners:
            thresholds = ["--vad-energy-threshold=5.5", "--vad-energy-mean-scale=0.5"]
            self.run("vad", self.mfcc(SDC_CONF), ["compute-vad", *thresholds, "ark:-", self.archive("vad")])
        return owners

    def archive(self, name: str) -> str:
        return f"ark:{self.folder / name}"

    def log_for(self, name: str) -> Path:
        return self.log.with_suffix(f".{name}.log")

    def run(self, name: str, *commands: kaldi.Command) -> None:
        kaldi.run(self.log_for(name), *commands)

    def mfcc(self, conf: str, *options: str) -> kaldi.Command:
        return mfcc_command(self.conf_dir / conf, self.rate, *options, source=self.archive("wav.ark"))

    def voiced(self) -> kaldi.Command:
        return ["select-voiced-frames", "ark:-", f"ark,s,cs:{self.folder / 'vad'}", "ark:-"]

    def write_warp_features(self, name: str, *options: str, subtract_mean: bool = True) -> str:
        """Every fifth voiced frame of MFCCs with double deltas."""
        deltas = [self.mfcc(VTLN_CONF, *options), ["add-deltas", "ark:-", "ark:-"]]
        thin = ["subsample-feats", "--n=5", "ark:-", self.archive(name)]
        self.run(name, *deltas, *([_SLIDING_MEAN] if subtract_mean else []), self.voiced(), thin)
        return self.archive(name)

    def estimate_warps(self, name: str, ubm: Path, target: Path, lvtln: Path, aligned_on: str) -> str:
        """One pass: write `warps.<name>` and return the features under each piece's best warp."""
        plain, transforms = self.archive("plain"), self.archive(f"transforms.{name}")
        outputs = [transforms, f"ark,t:{self.folder / f'warps.{name}'}"]
        self.run(
            f"warps.{name}",
            ["gmm-global-get-post", "--n=15", ubm, aligned_on, "ark:-"],
            ["gmm-global-est-lvtln-trans", "--logdet-scale=0", target, lvtln, plain, "ark,s,cs:-", *outputs],
        )
        self.run(f"transform.{name}", ["transform-feats", transforms, plain, self.archive(f"warped.{name}")])
        return self.archive(f"warped.{name}")


@dataclass(frozen=True)
class ShiftedDeltas:
    """`folder` holds the MFCC settings and, if VTLN is on, its models."""

    folder: Path
    rate: int

    def __call__(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        with tempfile.TemporaryDirectory() as scratch:
            waves = Waves(Path(scratch), self.folder, self.rate, log)
            if not (owners := waves.write(audio)):
                return
            lvtln, adapted, unadapted = (self.folder / name for name in VTLN_FILES)
            options = []
            if lvtln.exists():
                warped = waves.estimate_warps(
                    "1", unadapted, adapted, lvtln, waves.write_warp_features("plain")
                )
                waves.estimate_warps("2", adapted, adapted, lvtln, warped)
                options.append(f"--vtln-map={waves.archive('warps.2')}")
            commands = [waves.mfcc(SDC_CONF, *options), _SLIDING_MEAN, ["add-deltas-sdc", "ark:-", "ark:-"]]
            with kaldi.stream(log, *commands, waves.voiced()) as output:
                yield from join_pieces((owners.pop(name), matrix) for name, matrix in read_archive(output))
            if owners:
                raise JobError(f"Kaldi made no features for {next(iter(owners.values()))}; see {log}")
