"""Every setting, with its default and range. docs/configuration.md explains them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=1)]
CountOrZero = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Order = Annotated[int, Meta(ge=1, le=3)]
# The columns of trigram counts must fit 32 bits.
Units = Annotated[int, Meta(ge=2, le=1024)]


class Table(Struct, forbid_unknown_fields=True, frozen=True):
    pass


class Kind(Struct, forbid_unknown_fields=True, frozen=True, tag_field="kind", tag=str.lower):
    pass


class Run(Table, frozen=True):
    systems: list[str] = field(default_factory=list)
    baseline: str = "ivector"


class Data(Table, frozen=True):
    sample_rate: Literal[8000, 16000] = 8000
    window_seconds: Annotated[float, Meta(ge=1)] = 30.0
    window_shift: Annotated[float, Meta(ge=0.1)] = 15.0
    max_bad_share: Annotated[float, Meta(ge=0, lt=1)] = 0.05


class Calibration(Table, frozen=True):
    folds: Annotated[int, Meta(ge=2)] = 4
    seconds: Annotated[list[Positive], Meta(min_length=1)] = field(default_factory=lambda: [3.0, 10.0, 30.0])
    trials: Count = 50


class Search(Kind, frozen=True):
    """How the unit loop is weighted, in both decoders."""

    acoustic_scale: Positive = 0.1
    unit_cost: float = 1.0


class Hmm(Search, frozen=True):
    states: Annotated[int, Meta(ge=1, le=10)] = 3
    gaussians: Count = 32
    iterations: Annotated[int, Meta(ge=2)] = 12


class Api(Hmm, frozen=True):
    iterations: Annotated[int, Meta(ge=2)] = 24
    languages: list[str] = field(default_factory=list)
    language_count: Count = 3
    nonspeech_units: Count = 4


class Asm(Hmm, frozen=True):
    units: Units = 128
    segment_frames: Annotated[float, Meta(ge=1)] = 7.0
    frame_distortion: NotNegative = 3.0


class Pasm(Hmm, frozen=True):
    start: str = "api"
    units: Units = 128
    rounds: Count = 1
    converged: Annotated[float, Meta(gt=0, le=1)] = 0.95
    decoder: Literal["kaldi", "dense"] = "kaldi"


class Quantiser(Search, frozen=True):
    """Units of one state and one Gaussian, chosen frame by frame."""

    unit_cost: float = 0.0


class Codebook(Quantiser, frozen=True):
    units: Units = 64


class Ubm(Quantiser, frozen=True):
    units: Units = 128


class Fenon(Hmm, frozen=True):
    gaussians: Count = 8
    start: str = "codebook"
    units: Units = 128
    max_length: Annotated[int, Meta(ge=2)] = 4


class Network(Kind, frozen=True):
    width: Annotated[int, Meta(ge=16)] = 256
    epochs: Count = 16
    max_hours: Positive = 20.0


class Encoder(Kind, frozen=True):
    model: str
    layer: CountOrZero = 0
    units: Units = 64
    weights: Literal["int8", "float"] = "int8"


class Extractor(Kind, frozen=True):
    gaussians: CountOrZero = 0
    dimension: CountOrZero = 0
    iterations: Count = 5
    vtln: bool = False
    vtln_gaussians: CountOrZero = 0
    vtln_iterations: Count = 15
    vtln_utterances: Count = 300


Tokenizer = Api | Asm | Pasm | Codebook | Ubm | Fenon | Network | Encoder | Extractor


class OnTokenizer(Kind, frozen=True):
    tokenizer: str


class OnStrings(OnTokenizer, frozen=True):
    every_frame: bool = False


class Svm(OnStrings, frozen=True):
    order: Order = 2
    cost: Positive = 0.5
    svd: CountOrZero = 0


class Ngram(OnStrings, frozen=True):
    order: Order = 3
    interpolation: Literal["likelihood", "discriminative"] = "likelihood"
    parallel: bool = False
    acoustic_weight: NotNegative = 0.0


class Multigram(OnStrings, frozen=True):
    max_length: Count = 4
    iterations: Count = 6


class Gmm(OnTokenizer, frozen=True):
    relevance: Positive = 16.0


class Soft(OnTokenizer, frozen=True):
    copies: CountOrZero = 2
    pairs: Count = 4096
    shares: tuple[NotNegative, NotNegative, NotNegative, NotNegative] = (3.0, 1.0, 0.0, 1.0)
    ridge: Positive = 1.0

    def __post_init__(self) -> None:
        if not any(self.shares):
            raise ValueError("`shares` needs a part above 0")


class Ivector(OnTokenizer, frozen=True):
    max_steps: Count = 35
    normalizer: NotNegative = 0.003
    mix_up: CountOrZero = 0


class Fusion(Kind, frozen=True):
    systems: Annotated[list[str], Meta(min_length=2)]


Single = Svm | Ngram | Multigram | Gmm | Soft | Ivector
System = Single | Fusion


class Row(Table, frozen=True):
    label: str
    system: str
    published: dict[str, float] = field(default_factory=dict)


class Comparison(Table, frozen=True):
    title: str
    rows: list[Row]
    measure: Literal["error", "accuracy"] = "error"
    published_on: str = ""


class Config(Table, frozen=True):
    run: Run
    tokenizers: dict[str, Tokenizer]
    systems: dict[str, System]
    data: Data = Data()
    calibration: Calibration = Calibration()
    tables: dict[str, Comparison] = field(default_factory=dict)
