"""The error of Whisper's own language detection beside `encoder`'s, with the same checkpoint.

python benchmarks/against_whisper.py EXP_DIR... [--system NAME] [--most N]

Each EXP_DIR is a finished run that has the system, and a tokenizer of the same name. Whisper hears the
same audio and chooses among the training set's languages. It cannot name a language that it has no token
for. Its decisions are kept under EXP_DIR/whisper; delete that folder if the data changes.
"""

import argparse
import os
from pathlib import Path

from asmlid.utils.limits import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
import torch
import transformers

from asmlid.local.evaluation.intervals import Resamples
from asmlid.local.evaluation.scores import Scores
from asmlid.recipe.plan import Plan
from asmlid.steps_py.encoder import RATE, hardware
from asmlid.tables import read_tokenizer
from asmlid.utils.audio import join, resample
from asmlid.utils.maths import spread
from asmlid.utils.sets.audio_set import AudioSet, Clip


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


def whisper_decisions(exp: Path, test: str, name: str, clips: list[Clip]) -> list[str]:
    """They are slow to make, so each is kept as soon as it is known."""
    kept = exp / "whisper" / Path(name).name / f"{test}.txt"
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.touch()
    decisions = dict(line.split() for line in kept.read_text().splitlines())
    if missing := [clip for clip in clips if clip.id not in decisions]:
        languages = AudioSet(exp / "data" / Plan.load(exp).train).languages.values()
        detector = Detector(name, sorted(set(languages)))
        with kept.open("a", buffering=1) as file:
            for clip in missing:
                decisions[clip.id] = detector(join(clip.blocks()), clip.rate)
                print(clip.id, decisions[clip.id], file=file)
    return [decisions[clip.id] for clip in clips]


def compare(exp: Path, test: str, system: str, most: int | None) -> np.ndarray:
    """Our error over Whisper's: on the trials, and then in each resample of their speakers."""
    audio, name = AudioSet(exp / "data" / test), read_tokenizer(exp / "tokenizers" / system).model
    clips, speakers = spaced_clips(audio, most), audio.table("utt2spk")
    ids = [clip.id for clip in clips]
    truth = np.array([audio.languages[key] for key in ids])
    resamples = Resamples(np.unique(truth, return_inverse=True)[1], np.array([speakers[key] for key in ids]))
    estimates = [
        resamples.average(truth != decisions)
        for decisions in (
            whisper_decisions(exp, test, name, clips),
            Scores.read(exp / "scores" / system / f"{test}.tsv").select(ids, test).decisions(),
        )
    ]
    theirs, ours = (np.append(estimate.value, estimate.drawn) for estimate in estimates)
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
    ratios = [
        compare(exp, test, options.system, options.most)
        for exp in options.experiments
        for test in Plan.load(exp).tests
    ]
    print(f"error over Whisper's, geometric mean: {with_interval(np.exp(np.log(ratios).mean(axis=0)), 2)}")


if __name__ == "__main__":
    main()
