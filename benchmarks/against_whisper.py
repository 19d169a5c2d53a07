"""The error of Whisper's own language detection beside `encoder`'s, with the same checkpoint.

python benchmarks/against_whisper.py EXP_DIR... [--system NAME] [--most N]

Each EXP_DIR is a finished run that has the system. Whisper hears the same audio and chooses among the
training set's languages. It cannot name a language that it has no token for. Its decisions are kept
under EXP_DIR/whisper.
"""

import argparse
import os
from pathlib import Path

from asmlid.utils.limits import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
import torch
import transformers

from asmlid.local.evaluation.intervals import Resamples, balanced_shares
from asmlid.local.evaluation.scores import Scores
from asmlid.recipe.plan import Plan
from asmlid.steps_py.encoder import RATE, hardware
from asmlid.utils.audio import join, resample
from asmlid.utils.config.schema import Encoder
from asmlid.utils.jobs import Jobs
from asmlid.utils.maths import spread
from asmlid.utils.sets.audio_set import AudioSet, Clip
from asmlid.utils.sets.shards import split
from asmlid.utils.stamps import Builder, Workspace

WHISPER_SECONDS = 30


class Detector:
    def __init__(self, name: str, languages: list[str]) -> None:
        transformers.logging.disable_progress_bar()
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        self.features = transformers.AutoFeatureExtractor.from_pretrained(name)
        ids = self.model.generation_config.lang_to_id
        self.tokens = {
            own: ids[token] for own in languages if (token := f"<|{own.partition('-')[0]}|>") in ids
        }
        hardware.prepare(self.model.model)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray, rate: int) -> str:
        """One decoder step from the start token, as in Whisper's `detect_language`."""
        if not self.tokens:
            return "-"
        audio, device = resample(samples, rate, RATE), hardware.device()
        mels = self.features(audio, sampling_rate=RATE, return_tensors="pt").input_features
        start = torch.tensor([[self.model.generation_config.decoder_start_token_id]], device=device)
        with hardware.arithmetic():
            hidden = self.model.model(mels.to(device), decoder_input_ids=start, use_cache=False)[0]
        logits = self.model.proj_out(hidden[0, -1].float())
        return max(self.tokens, key=lambda language: logits[self.tokens[language]])


def detect(name: str, languages: list[str], clips: list[Clip]) -> list[str]:
    detector = Detector(name, languages)
    return [detector(join(clip.blocks()), clip.rate) for clip in clips]


def checkpoint(exp: Path, system: str) -> str:
    plan = Plan.load(exp)
    (member,) = plan.members(system).values()
    settings = plan.config.tokenizers[member.tokenizer]
    assert isinstance(settings, Encoder), f"{system} is not an encoder"
    return settings.model


def spaced_clips(audio: AudioSet, most: int | None) -> list[Clip]:
    """Evenly spaced among the speakers of each language, with an equal share for each language."""
    if most is None or len(audio.clips) <= most:
        return audio.clips
    languages = sorted(set(audio.languages.values()))
    chosen = []
    for language in languages:
        own = [clip for clip in audio.clips if audio.languages[clip.id] == language]
        chosen += [own[n] for n in spread(np.arange(len(own)), most // len(languages))]
    return chosen


def whisper_decisions(builder: Builder, exp: Path, test: str, name: str, clips: list[Clip]) -> list[str]:
    languages = sorted(set(AudioSet(exp / "data" / Plan.load(exp).train).languages.values()))

    def make(space: Workspace) -> None:
        shards = split(clips, [WHISPER_SECONDS] * len(clips), most=8)
        found = space.map("detect", detect, [(name, languages, shard) for shard in shards])
        (space.staging / "decisions").write_text("\n".join(own for shard in found for own in shard))

    out = exp / "whisper" / Path(name).name / test
    builder.build(out, make, [name, languages, len(clips)], [exp / "data" / test])
    return (out / "decisions").read_text().split()


def compare(builder: Builder, exp: Path, test: str, system: str, most: int | None) -> np.ndarray:
    """Our error over Whisper's: on the trials, and then in each resample of their speakers."""
    audio, name = AudioSet(exp / "data" / test), checkpoint(exp, system)
    clips, speakers = spaced_clips(audio, most), audio.table("utt2spk")
    ids = [clip.id for clip in clips]
    truth = np.array([audio.languages[key] for key in ids])
    labels = np.unique(truth, return_inverse=True)[1]
    resamples = Resamples(labels, np.array([speakers[key] for key in ids]))
    theirs, ours = (
        np.append(balanced_shares(labels) @ wrong, resamples.balanced @ resamples.sums(wrong))
        for wrong in (
            truth != whisper_decisions(builder, exp, test, name, clips),
            truth != Scores.read(exp / "scores" / system / f"{test}.tsv").select(ids, test).decisions(),
        )
    )
    errors = f"{name} {with_interval(100 * theirs)}, {system} {with_interval(100 * ours)}"
    print(f"{exp.name}/{test}, {len(ids)} trials: {errors}")
    # Half an error keeps the ratio defined where a system makes none.
    return np.maximum(ours, 0.5 / len(ids)) / np.maximum(theirs, 0.5 / len(ids))


def with_interval(values: np.ndarray, digits: int = 1) -> str:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiments", type=lambda text: Path(text).absolute(), nargs="+")
    parser.add_argument("--system", default="encoder")
    parser.add_argument("--most", type=int, help="score both on at most so many trials a test")
    options = parser.parse_args()
    with Jobs() as jobs:
        ratios = [
            compare(Builder(jobs), exp, test, options.system, options.most)
            for exp in options.experiments
            for test in Plan.load(exp).tests
        ]
    print(f"error over Whisper's, geometric mean: {with_interval(np.exp(np.log(ratios).mean(axis=0)), 2)}")


if __name__ == "__main__":
    main()
