"""Before stage 0: checking the options of a run, and turning them into the variables of run.sh."""

from pathlib import Path
from shlex import quote

import msgspec

from asmlid.recipe.checks import check_tables, read_sources
from asmlid.recipe.forecast import forecast
from asmlid.recipe.options import Options, command_line
from asmlid.recipe.plan import CONFIG, LAST_STAGE, LOCK, PLANNED, RUN, Plan
from asmlid.recipe.shell import assignments
from asmlid.steps.import_data import audio_digest, tables_digest
from asmlid.tables import complete_config, hears_audio, make_tokenizer, members_of
from asmlid.utils.caller import CALLER_DIRECTORY
from asmlid.utils.config.load import load_config, unknown
from asmlid.utils.config.schema import Config
from asmlid.utils.datadir import DataDir
from asmlid.utils.errors import ConfigError
from asmlid.utils.jobs import Jobs
from asmlid.utils.kaldi.install import kaldi_binary
from asmlid.utils.parts import Tokenizer, Training
from asmlid.utils.stamps import digest

_FUNCTIONS = Path(__file__).parents[1] / "utils/recipe.sh"
_UNITS_STAGE = 3


def launch(options: Options, directory: Path) -> str:
    """Check all that can be checked now, and touch nothing. Return the bash code that starts the run."""
    exp, first, last = options["exp"], options.get("stage", 0), options.get("stop_stage", LAST_STAGE)
    if last < first:
        raise ConfigError(f"--stop-stage {last} comes before --stage {first}")
    jobs = Jobs(options.get("nj"), options.get("cmd", "local"))
    name = options.get("config", "default")
    config = load_config(name)
    try:
        config = complete_config(config)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
    plan, tokenizers = _plan(options, directory, config)
    data = {} if plan.synthetic else read_sources(plan)
    if data:
        check_tables(plan, data)
    _check_tools(plan, tokenizers, first)
    trains = data and plan.needs_audio and first <= _UNITS_STAGE <= last
    slow_systems = forecast(plan, config, data, jobs.nj) if trains else ""

    start = {
        "files": {RUN: plan, CONFIG: config, PLANNED: _planned_sets(plan, config, data)},
        "systems": plan.systems,
        "members": [member for name in plan.systems for member in members_of(config, name)],
        "sets": [*plan.sources, plan.cuts],
        "exports": any(hears_audio(config, name) for name in plan.systems),
    }
    variables = {
        "exp": exp.absolute(),
        "config": exp.absolute() / CONFIG,
        "first_stage": first,
        "last_stage": last,
        "demo": plan.synthetic,
        "given": list(plan.sources),
        "folder": {name: source.folder for name, source in plan.sources.items()},
        "training": {name: source.training for name, source in plan.sources.items()},
        "needs_audio": plan.needs_audio,
        "others": plan.others,
        "train": plan.train,
        "tests": plan.tests,
        "development": plan.development,
        "cuts": plan.cuts,
        "ASMLID_EXP": exp.resolve(),
    } | {f"ASMLID_{name.upper()}": options.get(name) for name in ("nj", "cmd", "force", "allow_old_code")}
    return "\n".join(
        [
            f"source {quote(str(_FUNCTIONS))}",
            assignments(variables),
            f"export {' '.join(name for name in variables if name.startswith('ASMLID_'))}",
            f"export {CALLER_DIRECTORY}=$(pwd -P)",
            f'cd {quote(str(directory))}\nmkdir -p "$exp"\nexec {LOCK}>>"$exp/.lock"',
            f'asmlid start-run "$exp" <<<{quote(msgspec.json.encode(start).decode())}',
            f"printf '%s\\n' {quote(slow_systems)} >&2" if slow_systems else "",
        ]
    )


def _plan(options: Options, directory: Path, config: Config) -> tuple[Plan, list[Tokenizer]]:
    names = options["systems"].split(",") if "systems" in options else config.run.systems
    systems = list(dict.fromkeys(filter(None, map(str.strip, names))))
    if not systems:
        raise ConfigError("no system to run: name one with --systems")
    for name in systems:
        if name not in config.systems:
            raise ConfigError(unknown("system", name, config.systems))
    used = {config.systems[member]["tokenizer"] for name in systems for member in members_of(config, name)}
    used |= {start for name in used for start in make_tokenizer(config.tokenizers[name]).starts_from()}
    tokenizers = [make_tokenizer(config.tokenizers[name]) for name in sorted(used)]
    flags: Options = {name: name in options for name in ("allow_overlap", "open_set", "embed_audio")}
    plan = Plan(command=command_line(options, directory), directory=str(directory), systems=systems, **flags)
    plan.needs_audio, plan.synthetic = (
        any(tokenizer.hears_audio for tokenizer in tokenizers),
        "train" not in options,
    )
    exp = options["exp"]
    data = {"train": exp / "corpus/train", "test": [exp / "corpus/test"]} if plan.synthetic else options
    plan.train = plan.add(data["train"], exp, training=True)
    plan.tests = list(dict.fromkeys(plan.add(folder, exp, training=False) for folder in data.get("test", [])))
    plan.acoustic, plan.transcribed, plan.dev = (
        plan.add(data[role], exp, training=True) if role in data else None
        for role in ("acoustic", "transcribed", "dev")
    )
    if not plan.tests and any(tokenizer.learns_languages for tokenizer in tokenizers):
        raise ConfigError(
            "an x-vector network learns the languages of --train's speakers, so it cannot be cross-validated "
            "on them; give --test, or leave it out of --systems"
        )
    plan.others = str(data["others"].resolve()) if "others" in data else None
    return plan, tokenizers


def _check_tools(plan: Plan, tokenizers: list[Tokenizer], first_stage: int) -> None:
    """Install Kaldi if need be, and refuse at once what would fail hours later."""
    for name in ("compute-mfcc-feats", "gmm-latgen-faster", "ivector-extract", "fstcompile"):
        kaldi_binary(name)
    for tokenizer in tokenizers:
        # Later stages run on the stored layers, and so need no checkpoint and no network.
        if first_stage <= _UNITS_STAGE:
            tokenizer.check()
        if not tokenizer.hears_audio:
            for name in filter(None, [plan.train, plan.dev, *plan.tests]):
                tokenizer.depends_on(Training(Path(plan.sources[name].folder)))
            if plan.others:
                raise ConfigError(
                    "--others needs audio; give an external system's other languages the label `none`"
                )


def _planned_sets(plan: Plan, config: Config, data: dict[str, DataDir]) -> dict[str, str]:
    """By output: a digest that changes when stage 0 must run again."""
    planned = {f"data/{plan.cuts}": digest(config.calibration)}
    for name, source in plan.sources.items():
        content = [tables_digest(data[name]), plan.needs_audio and audio_digest(data[name])] if data else None
        planned[f"data/{name}"] = digest([config.data, source.training, content])
        planned[f"data/{name}/audio"] = planned[f"data/{name}"]
    return planned
