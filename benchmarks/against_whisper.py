"""Whisper's own language detection beside `encoder`, with the same checkpoint.

python benchmarks/against_whisper.py EXP_DIR... [--most N]

Each EXP_DIR is a finished run whose first system is `encoder`. Whisper hears the same 8 kHz audio and
chooses among the training set's languages. It cannot name a language that it has no token for.
"""

import argparse
import os
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import torch
import transformers

import asmlid
from asmlid.local.evaluation.scores import Scores
from asmlid.recipe.plan import Plan
from asmlid.utils.audio import join, resample
from asmlid.utils.config.schema import Encoder
from asmlid.utils.jobs import Jobs
from asmlid.utils.sets.audio_set import AudioSet, Clip, split_clips
from asmlid.utils.stamps import Builder, Workspace

SPEED_CLIPS = 20


class Detector:
    def __init__(self, name: str, languages: list[str]) -> None:
        transformers.logging.disable_progress_bar()
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(
            name, dtype=torch.float32
        ).eval()
        self.features = transformers.AutoFeatureExtractor.from_pretrained(name)
        ids = self.model.generation_config.lang_to_id
        self.tokens = {
            own: ids[token] for own in languages if (token := f"<|{own.partition('-')[0]}|>") in ids
        }

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray, rate: int) -> str:
        """One decoder step from the start token, as in Whisper's `detect_language`."""
        if not self.tokens:
            return "-"
        mels = self.features(
            resample(samples, rate, 16000), sampling_rate=16000, return_tensors="pt"
        ).input_features
        start = torch.tensor([[self.model.generation_config.decoder_start_token_id]])
        logits = self.model(mels, decoder_input_ids=start, use_cache=False).logits[0, -1]
        return max(self.tokens, key=lambda language: logits[self.tokens[language]])


def detect(name: str, languages: list[str], clips: list[Clip]) -> list[str]:
    detector = Detector(name, languages)
    return [detector(join(clip.blocks()), clip.rate) for clip in clips]


def language_error(truth: list[str], decisions: list[str]) -> float:
    labels, wrong = np.array(truth), np.array(truth) != np.array(decisions)
    return float(np.mean([wrong[labels == language].mean() for language in set(truth)]))


def checkpoint(exp: Path) -> str:
    plan = Plan.load(exp)
    (member,) = plan.members(plan.systems[0]).values()
    settings = plan.config.tokenizers[member.tokenizer]
    assert isinstance(settings, Encoder), f"the first system of {exp} is not an encoder"
    return settings.model


def compare(builder: Builder, exp: Path, test: str, most: int) -> float:
    audio, name = AudioSet(exp / "data" / test), checkpoint(exp)
    scores = Scores.read(exp / "scores" / Plan.load(exp).systems[0] / f"{test}.tsv")
    # Evenly spaced among the speakers of each language, and as many of each.
    by_language = [[c for c in audio.clips if audio.languages[c.id] == own] for own in scores.languages]
    share = most // len(by_language)
    clips = [
        own[n * len(own) // min(share, len(own))] for own in by_language for n in range(min(share, len(own)))
    ]

    def make(space: Workspace) -> None:
        shards = space.map(
            "detect", detect, [(name, scores.languages, shard) for shard in split_clips(clips)]
        )
        (space.staging / "decisions").write_text(
            "\n".join(decision for shard in shards for decision in shard)
        )

    out = builder.build(
        exp / "whisper" / Path(name).name / test, make, [name, scores.languages, most], [audio.folder]
    )
    truth, ids = [audio.languages[clip.id] for clip in clips], [clip.id for clip in clips]
    theirs = language_error(truth, (out / "decisions").read_text().split())
    ours = language_error(truth, scores.select(ids, test).decisions())
    print(f"{exp.name}/{test}, {len(ids)} trials: {name} {theirs:.1%}, encoder {ours:.1%}", flush=True)
    # Half an error keeps the ratio defined where a system makes none.
    return max(ours, 0.5 / len(ids)) / max(theirs, 0.5 / len(ids))


def compare_speed(exp: Path) -> None:
    audio, model = AudioSet(exp / "data" / Plan.load(exp).tests[0]), asmlid.load(exp / "model")
    samples = join(block for clip in audio.clips for block in clip.blocks())
    clips = np.resize(samples, (SPEED_CLIPS + 1, 5 * audio.rate))
    speeds = []
    for identify in (Detector(checkpoint(exp), model.languages), model.identify):
        identify(clips[0], audio.rate)
        started = time.perf_counter()
        for clip in clips[1:]:
            identify(clip, audio.rate)
        speeds.append(5 * SPEED_CLIPS / (time.perf_counter() - started))
    print(f"5 s clips, one core, x real time: Whisper {speeds[0]:.1f}, encoder {speeds[1]:.1f}")
    print(f"speed over Whisper's: {speeds[1] / speeds[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiments", type=Path, nargs="+")
    parser.add_argument("--most", type=int, default=10**9, help="score both on at most so many trials a test")
    options = parser.parse_args()
    with Jobs() as jobs:
        tests = [(exp.absolute(), test) for exp in options.experiments for test in Plan.load(exp).tests]
        ratios = [compare(Builder(jobs), exp, test, options.most) for exp, test in tests]
    print(f"error over Whisper's, geometric mean: {np.exp(np.mean(np.log(ratios))):.2f}")
    compare_speed(options.experiments[0].absolute())


if __name__ == "__main__":
    main()
