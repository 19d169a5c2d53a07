"""Train the detector on scenes made afresh from the pools.

python train.py POOLS_DIR OUT.npz [HOURS]
"""

import sys
from collections import deque
from pathlib import Path

import numpy as np
from scenes import Scenes

from asmlid.steps_py.network import tdnn
from asmlid.steps_py.network.optimiser import Optimiser
from asmlid.steps_py.speech import STEP_FRAMES, cues
from asmlid.steps_py.speech.detector import SHAPE, padded_cues
from asmlid.utils.sets.arrays import save_arrays
from asmlid.utils.speech import FRAME_RATE

WIDTH = 72
_LEARNING_RATE = 0.025
_SCENES_A_CALL, _CALLS_A_BATCH = 5, 4
# Making a call costs several times as much as learning from it, so each is heard a few times.
_KEPT_CALLS = 10000

Example = tuple[np.ndarray, np.ndarray]
"""Cues, and the target of each step."""


def example(scenes: Scenes) -> Example:
    samples, mask = scenes.call(_SCENES_A_CALL)
    targets = mask[STEP_FRAMES // 2 :: STEP_FRAMES]
    return padded_cues(samples, len(targets), 0).astype(np.float16), targets.astype(np.int8)


def train(scenes: Scenes, hours: float) -> tdnn.Weights:
    random = np.random.default_rng(0)
    optimiser = Optimiser(tdnn.initial_weights(SHAPE, cues.COUNT, WIDTH, 2, random))
    kept: deque[Example] = deque(maxlen=_KEPT_CALLS)
    done, losses = 0.0, []
    while done < 1:
        kept.append(example(scenes))
        done += len(kept[-1][1]) * STEP_FRAMES / FRAME_RATE / 3600 / hours
        batch = [kept[-1], *(kept[index] for index in random.integers(len(kept), size=_CALLS_A_BATCH - 1))]
        heard, targets = (np.concatenate(part) for part in zip(*batch, strict=True))
        spliced = tdnn.splice_input(SHAPE, heard.astype(np.float32))
        loss, gradients = tdnn.loss_and_gradients(SHAPE, optimiser.weights, spliced, targets)
        optimiser.step(gradients, _LEARNING_RATE * max(0, min(0.1 + 30 * done, 1, 1.4 * (1 - done))))
        losses.append(loss)
        if len(losses) % 250 == 0:
            print(f"{done:.0%}: cross-entropy {np.mean(losses[-250:]):.4f}", flush=True)
    return optimiser.weights


def main(pools: str, out: str, hours: str = "90") -> None:
    weights = train(Scenes(Path(pools), "train", seed=0), float(hours))
    save_arrays(Path(out), {name: array.astype(np.float16) for name, array in weights.items()})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
