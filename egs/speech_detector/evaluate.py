"""Try a detector on the "dev" pools, at several values of the sureness that its decision asks for.

python evaluate.py POOLS_DIR DETECTOR.npz
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import synthetic
from scenes import Scene, Scenes
from sources import RATE

from asmlid.steps_py.speech import STEP_FRAMES
from asmlid.steps_py.speech.detector import decide, log_odds
from asmlid.utils.sets.arrays import load_arrays
from asmlid.utils.speech import FRAME_RATE

_SURENESS = (0, 2, 3, 4, 5, 6, 7)
_SECONDS = 20
_TRIALS = 200


def cases(scenes: Scenes) -> Iterator[tuple[str, list[Scene]]]:
    """Clips of 20 s with no speech, then clips with speech."""
    size, nothing = _SECONDS * RATE, np.zeros(_SECONDS * FRAME_RATE, bool)
    makers = {
        "music": lambda: scenes.excerpt("music", size),
        "noise": lambda: scenes.noise(size),
        "tones": lambda: synthetic.tones(size, scenes.random),
    }
    yield "plain music", [(sound[:size].astype(np.float32), nothing) for sound in scenes.pools["music"]]
    for name, make in makers.items():
        yield name, [(scenes.line(make()), nothing) for _ in range(_TRIALS)]
    yield "clean speech", [scenes.speech() for _ in range(2 * _TRIALS)]
    yield "mixed speech", [scenes.with_speech() for _ in range(2 * _TRIALS)]


def main(pools: Path, detector: Path) -> None:
    weights = {name: array.astype(np.float32) for name, array in load_arrays(detector).items()}
    print(f"{'Percent, at a sureness of':40}", *(f"{sure:6}" for sure in _SURENESS))
    for name, clips in cases(Scenes(pools, "dev", seed=1)):
        wanted = [mask[STEP_FRAMES // 2 :: STEP_FRAMES] for _, mask in clips]
        odds = [log_odds(sound, len(own), weights) for (sound, _), own in zip(clips, wanted, strict=True)]
        speech, rows = np.concatenate(wanted), {}
        for sure in _SURENESS:
            masks = [decide(own, sure) for own in odds]
            found = np.concatenate(masks)
            if speech.any():
                lost = [not mask.any() for mask, own in zip(masks, wanted, strict=True) if own.sum() >= 12]
                shares = {"missed": ~found[speech], "pauses kept": found[~speech], "clips lost": lost}
            else:
                shares = {"clips with speech": [mask.any() for mask in masks]}
            for measure, values in shares.items():
                rows.setdefault(f"{name}: {measure}", []).append(100 * np.mean(values))
        for title, values in rows.items():
            print(f"{title:40}", *(f"{value:6.1f}" for value in values))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
