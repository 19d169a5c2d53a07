"""The i-vector baselines' features: a VTLN warp for each piece of audio, and shifted delta cepstra."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmlid.steps_py.features import Audio, join_pieces, spoken_pieces
from asmlid.steps_py.waves import SLIDING_MEAN, Waves
from asmlid.utils.sets.units import Piece

SDC_CONF, VAD_CONF, VTLN_CONF = "mfcc_sdc.conf", "vad.conf", "mfcc_vtln.conf"
VTLN_FILES = ("final.lvtln", "adapted.dubm", "unadapted.dubm")


@dataclass(frozen=True)
class ShiftedDeltas:
    """`folder` holds the settings of MFCCs and VAD and, if VTLN is on, its models."""

    folder: Path
    rate: int

    def __call__(self, audio: Audio, log: Path) -> Iterator[tuple[str, np.ndarray]]:
        pieces = self.all_frames(spoken_pieces(audio), log)
        return join_pieces((key, matrix[voiced]) for key, matrix, voiced in pieces)

    def waves(self, scratch: Path, log: Path) -> Waves:
        """An empty archive of audio with these settings."""
        return Waves(scratch, self.folder / SDC_CONF, self.folder / VAD_CONF, self.rate, log)

    def all_frames(
        self, pieces: Iterable[tuple[str, Piece]], log: Path
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """For each piece: its utterance, the features of all its frames, and which of them are voiced."""
        with tempfile.TemporaryDirectory() as scratch:
            waves = self.waves(Path(scratch), log)
            owners = waves.write(pieces)
            lvtln, adapted, unadapted = (self.folder / name for name in VTLN_FILES)
            if owners and lvtln.exists():
                plain = write_warp_features(waves, "plain")
                warped = estimate_warps(waves, "1", unadapted, adapted, lvtln, plain)
                estimate_warps(waves, "2", adapted, adapted, lvtln, warped)
                mfcc = waves.mfcc(waves.mfcc_conf, f"--vtln-map={waves.archive('warps.2')}")
                commands = [mfcc, [*SLIDING_MEAN, "ark:-", "ark:-"]]
            else:
                commands = [[*SLIDING_MEAN, waves.archive("mfcc"), "ark:-"]]
            yield from waves.features(owners, *commands, ["add-deltas-sdc", "ark:-", "ark:-"])


def write_warp_features(waves: Waves, name: str, *options: str, subtract_mean: bool = True) -> str:
    """Write every fifth voiced frame of MFCCs with double deltas, and return the archive."""
    waves.run(
        name,
        waves.mfcc(waves.mfcc_conf.with_name(VTLN_CONF), *options),
        ["add-deltas", "ark:-", "ark:-"],
        *([[*SLIDING_MEAN, "ark:-", "ark:-"]] if subtract_mean else []),
        ["select-voiced-frames", "ark:-", f"ark,s,cs:{waves.folder / 'vad'}", "ark:-"],
        ["subsample-feats", "--n=5", "ark:-", waves.archive(name)],
    )
    return waves.archive(name)


def estimate_warps(waves: Waves, name: str, ubm: Path, target: Path, lvtln: Path, aligned_on: str) -> str:
    """One pass: write `warps.<name>` and return the features under each piece's best warp."""
    plain, transforms = waves.archive("plain"), waves.archive(f"transforms.{name}")
    outputs = [transforms, f"ark,t:{waves.folder / f'warps.{name}'}"]
    waves.run(
        f"warps.{name}",
        ["gmm-global-get-post", "--n=15", ubm, aligned_on, "ark:-"],
        ["gmm-global-est-lvtln-trans", "--logdet-scale=0", target, lvtln, plain, "ark,s,cs:-", *outputs],
    )
    waves.run(f"transform.{name}", ["transform-feats", transforms, plain, waves.archive(f"warped.{name}")])
    return waves.archive(f"warped.{name}")
