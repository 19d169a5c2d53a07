"""The three protocols of a system: speech -> tokenizer -> vectorizer -> classifier -> scores.

A kind is a dataclass that derives from one of them. Its fields are its settings, and what it learns is
kept in attributes, as in scikit-learn. `asmlid.kinds` lists the kinds, and docs/extending.md adds one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from asmlid.utils.errors import ConfigError
from asmlid.utils.followers import Follower, RecomputingFollower
from asmlid.utils.sets.audio_set import AudioSet
from asmlid.utils.sets.string_set import Strings, read_strings
from asmlid.utils.sets.tokenizer_dir import read_units
from asmlid.utils.sets.units import Speech

if TYPE_CHECKING:
    from asmlid.utils.sets.feature_set import FeatureSet
    from asmlid.utils.stamps import Remark, Workspace

Arrays = Mapping[str, np.ndarray]
Ngram = tuple[int, ...]
Utterances = Iterable[tuple[str, Any]]
"""Pairs of an id and that utterance's speech, features or tokens."""

FrontEnd = Callable[[Iterable[tuple[str, Speech]], Path], Iterator[tuple[str, np.ndarray]]]
"""Makes the features of each utterance that has speech. The path is for its log."""


class Form(StrEnum):
    """What one part hands to the next. Parts fit if one gives a form that the next takes."""

    STRINGS = "unit strings"
    LATTICES = "lattices of units"
    POSTERIORS = "unit posteriors"
    VECTOR = "one vector"
    FRAMES = "frames with a mixture of Gaussians"
    COUNTS = "n-gram counts"
    DENSE = "dense rows"
    STATISTICS = "statistics of Gaussians"
    SEQUENCES = "sequences of symbols"

    @property
    def is_features(self) -> bool:
        """Whether this is too large to store, so that a vectorizer gets features and applies the models."""
        return self in (Form.LATTICES, Form.FRAMES)


@dataclass(frozen=True)
class Corpus:
    """What is known of the data when it is decided how each tokenizer is made."""

    sample_rate: int
    has_acoustic: bool
    """Whether the user gave audio for tokenizers, apart from the training set."""
    transcribed_languages: Callable[[], list[str]]
    """Those whose text can be turned into phones, with the most speech first."""


@dataclass(frozen=True)
class Needs:
    """What must be made before a tokenizer is. `run.sh` makes it."""

    ready_made: bool = False
    """Whether the ready-made one is copied in place of training."""
    features: str = ""
    """The features that training takes: `mfcc`, those of its own front end, or none."""
    transcribed: bool = False
    """Whether it learns from the transcribed set rather than the acoustic one."""
    recognisers: Sequence[str] = ()
    """The languages whose phone recognisers it pools."""
    start: str = ""
    """The tokenizer that labels the speech first."""
    start_languages: Sequence[str] = ()
    """If there are any, `start` is one phone set for these, and its forced alignments are the labels."""
    decoder: str = "dense"
    """Otherwise, the decoder by which `start` makes the labels."""
    label_hours: float = math.inf
    """The most speech that needs such labels."""
    teacher: str = ""
    """The tokenizer that it learns to imitate, or takes its posteriors from."""
    adapts: bool = False
    """Whether it goes on from the ready-made one, and so has heard that one's speakers."""


@dataclass(frozen=True)
class Training:
    """The folders that `asmlid train-tokenizer` was given."""

    data: Path
    feats_dir: Path | None = None
    starts: Sequence["Tokenizer"] = ()
    labels_dir: Path | None = None
    teacher_dir: Path | None = None
    left_out: frozenset[str] = frozenset()
    """The utterances whose languages a tokenizer must not learn from."""

    @cached_property
    def audio(self) -> AudioSet:
        return AudioSet(self.data)

    @property
    def feats(self) -> Path:
        return _given(self.feats_dir, "--feats")

    @property
    def start(self) -> "Tokenizer":
        return _given(next(iter(self.starts), None), "--start")

    @property
    def teacher(self) -> Path:
        return _given(self.teacher_dir, "--teacher")

    @cached_property
    def labels(self) -> Strings:
        """What `start` made of each utterance that has speech."""
        strings = read_strings(_given(self.labels_dir, "--labels"), self.start.inventory, timed=True)
        return {key: string for key, string in strings if len(string.units)}


@dataclass(kw_only=True, eq=False)
class Tokenizer(ABC):
    """Turns speech into unit strings, unit posteriors or one vector. It is trained into a folder."""

    gives: ClassVar[tuple[Form, ...]]
    """What `transform` gives comes first."""
    features: ClassVar[str] = ""
    """The features that it takes. If none, it takes the speech itself."""
    hears_audio: ClassVar[bool] = True
    """False if its tokens are the user's own, and so can be had for whole utterances alone."""
    learns_languages: ClassVar[bool] = False
    """Whether it learns from the training set's labels, so that its speakers are no trials for it."""
    trains_on_windows: ClassVar[bool] = False
    """Whether it can give one vector for each window of the training speech, by `decode --windows`."""
    pools_recognisers: ClassVar[bool] = False
    ready_made: ClassVar[tuple[str, str] | None] = None
    """If one ships with the package: its folder's name, and a sentence on what it is and when it is used."""

    @property
    def on_gpu(self) -> bool:
        """Whether its loaded models are on a GPU, whose context does not survive a fork."""
        return False

    @property
    def is_taught(self) -> bool:
        """Whether its embedding imitates a pretrained model's, and so says much more than its units do."""
        return False

    def forms(self) -> tuple[Form, ...]:
        """`gives`, unless that depends on the settings."""
        return self.gives

    def starts_from(self) -> dict[str, type]:
        """The tokenizers that its settings name, each with the class that it must have."""
        return {}

    def check(self) -> None:  # noqa: B027
        """Raise at launch what would fail in training, such as a missing package."""

    def needs(self, corpus: Corpus) -> Needs:
        """Say how it is to be made from this data."""
        return Needs(features=self.features)

    def core_minutes(self, trained_hours: float, decoded_hours: float) -> float:
        """Roughly how long one core takes to train it on so much audio and to transform so much."""
        return 0.1 * (trained_hours + decoded_hours)

    def depends_on(self, training: Training) -> object:
        """Whatever else than its folders' audio, features and labels decides the outcome, as plain data."""
        return None

    @abstractmethod
    def fit(self, workspace: "Workspace", training: Training) -> "Remark | None":
        """Train, and write the models and `units.txt` into `workspace.staging`."""

    def load(self, folder: Path) -> Self:
        """Take the models from a folder that `fit` wrote."""
        self.folder = folder
        return self

    @cached_property
    def inventory(self) -> list[str]:
        """The names of the units in its folder."""
        return read_units(self.folder)

    def front_end(self, folder: Path, rate: int) -> FrontEnd:
        """What makes its `features`, by the settings and models in a folder."""
        raise TypeError(f"{type(self).__name__} takes no features")

    def own_front_end(self) -> Self | None:
        """If its features are not the shared MFCCs: a copy with only the settings that decide them."""
        return None

    def fit_front_end(self, workspace: "Workspace", audio: AudioSet) -> None:  # noqa: B027
        """Write all that its own front end needs into `workspace.staging`."""

    def recognised_language(self) -> str:
        """If it is one language's phone recogniser: that language."""
        return ""

    def vector_size(self) -> int:
        """If it gives one vector: that vector's dimensions."""
        raise TypeError(f"{type(self).__name__} gives no vector")

    def read(self, data_dir: Path) -> dict[str, Any]:
        """If it hears no audio: what `transform` takes for each utterance of one of the user's data dirs."""
        raise TypeError(f"{type(self).__name__} reads no tables")

    def shards(self, feats: "FeatureSet") -> list["FeatureSet"]:
        """Share out features among jobs."""
        return feats.shards()

    @abstractmethod
    def transform(self, utterances: Utterances) -> Iterator[tuple[str, Any]]:
        """Yield the tokens of each utterance's features or speech, in order. One without speech has none."""


@dataclass(kw_only=True, eq=False)
class PosteriorTokenizer(Tokenizer):
    """Gives rows of unit posteriors followed by an embedding, for one piece of audio at a time."""

    gives = (Form.POSTERIORS,)

    def load(self, folder: Path) -> Self:
        self.stride = 1
        """Each row stands for this many 10 ms frames of speech."""
        return super().load(folder)

    @abstractmethod
    def __call__(
        self, piece: np.ndarray, rate: int, mask: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        """(rows, units + embedding) for the speech in the mask. With `random`, it is distorted first."""

    def follow(self) -> Follower:
        """What gives its rows during a live call. A kind may have a cheaper way than to recompute them."""
        return RecomputingFollower(self)

    def transform(
        self, utterances: Utterances, random: np.random.Generator | None = None
    ) -> Iterator[tuple[str, np.ndarray]]:
        for key, speech in utterances:
            if blocks := [self(p.samples, p.rate, p.mask, random) for p in speech if p.mask.any()]:
                yield key, np.concatenate(blocks)


@dataclass(kw_only=True, eq=False)
class Vectorizer(ABC):
    """Turns what a tokenizer gives into a row for each utterance. It never sees labels."""

    takes: ClassVar[Form]
    gives: ClassVar[Form]
    sample_size: ClassVar[int] = 0
    """How many frames, rows or vectors `fit` wants to see."""

    def window_rows(self) -> tuple[int, ...]:
        """The lengths of the windows that training speech is cut into; with none, utterances stay whole."""
        return ()

    def distorted_copies(self, hours: float) -> int:
        """How many copies of so many hours of training speech it wants."""
        return 0

    def attach(self, tokenizer: Tokenizer) -> Self:
        """Take what it needs from the loaded tokenizer. This comes before `fit` or `load_arrays`."""
        self.n_units = len(tokenizer.inventory)
        return self

    def fit(self, sample: list[Any]) -> Self:
        """Learn a scaling from some training utterances."""
        return self

    @abstractmethod
    def transform(self, items: Iterable[Any]) -> Any:
        """A row for each item. An item is None where there is no speech, and its row is empty or zero."""

    def prepare(self, matrix: np.ndarray) -> np.ndarray:
        """Do the work on an utterance's frames, row for row, that all windows over them can share."""
        return matrix

    def transform_prepared(self, windows: Iterable[np.ndarray | None]) -> Any:
        """As `transform`, for rows that `prepare` gave."""
        return self.transform(windows)

    def markers(self, classifier: "Classifier", top: int) -> list[list[Ngram]]:
        """For each language, the unit n-grams that mark it, or no lists if these rows have none."""
        return classifier.markers(top)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What `fit` learned, fit for `np.savez` without pickle."""
        return {}

    def load_arrays(self, arrays: Arrays) -> Self:
        """Restore that state on an instance with the same settings."""
        return self


@dataclass(kw_only=True, eq=False)
class PosteriorVectorizer(Vectorizer):
    """Sums up rows of posteriors as they come, so that audio of any length takes constant memory."""

    takes, gives = Form.POSTERIORS, Form.DENSE

    def window_rows(self) -> tuple[int, ...]:
        """About 3, 10 and 30 s of audio at 30 ms a row. Longer rows make longer windows."""
        return 80, 270, 800

    @abstractmethod
    def count(self, blocks: Iterable[np.ndarray] = ()) -> Any:
        """Sums over these consecutive blocks of rows. Their method `add` takes one more block."""

    @abstractmethod
    def scale(self, statistics: Any) -> np.ndarray:
        """The row for such sums."""

    def transform(self, items: Iterable[np.ndarray | None]) -> np.ndarray:
        return np.array([self.scale(self.count(() if rows is None else [rows])) for rows in items])


@dataclass(kw_only=True, eq=False)
class Classifier(ABC):
    """Turns rows into a score for each language."""

    takes: ClassVar[tuple[Form, ...]]
    from_papers: ClassVar[bool] = False
    """Whether it is one of the papers'. Loaded without its array `offsets`, it then decides as they do."""

    n_units: int = field(default=0, metadata={"setting": False})
    """The size of the tokenizer's inventory, which the recipe fills in."""

    @abstractmethod
    def fit(
        self, X: Any, y: np.ndarray, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        """Learn from `rows` (indices or a mask; default all), with flat priors.

        `y` (languages from 0) and `groups` (speakers) have an item for every row of `X`. A language of
        `y` that has none of the `rows` keeps its column of scores.
        """

    @abstractmethod
    def decision_function(self, X: Any) -> np.ndarray:
        """Scores (rows, languages) that do not grow with an utterance's length."""

    def markers(self, top: int) -> list[list[Ngram]]:
        """For each language, at most `top` n-grams that mark it, the strongest first; or no lists."""
        return []

    @abstractmethod
    def to_arrays(self) -> dict[str, np.ndarray]:
        """What `fit` learned, fit for `np.savez` without pickle."""

    @abstractmethod
    def load_arrays(self, arrays: Arrays) -> Self:
        """Restore that state on an instance with the same settings."""


def _given(value: Any, option: str) -> Any:
    if value is None:
        raise ConfigError(f"this kind of tokenizer needs {option}; docs/steps.md says what each kind takes")
    return value
