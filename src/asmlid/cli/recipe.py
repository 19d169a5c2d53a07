"""Commands that work on a whole experiment."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from asmlid.cli.options import ConfigName, JobCount, Launcher

app = typer.Typer()

Experiment = Annotated[Path, typer.Argument(metavar="EXP_DIR")]


def _folder(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="DIR", help=help)


@app.command()
def run(
    train: Annotated[Path | None, _folder("Labelled data. Without it, the demo runs.")] = None,
    test: Annotated[
        list[Path] | None, _folder("A test set; repeat for more. Default: cross-validate.")
    ] = None,
    acoustic: Annotated[Path | None, _folder("Audio for tokenizers and UBMs. Default: --train.")] = None,
    transcribed: Annotated[
        Path | None, _folder("Audio with `text` for phone models. Default: --acoustic.")
    ] = None,
    dev: Annotated[Path | None, _folder("For calibration. Default: speaker-wise folds of --train.")] = None,
    exp: Annotated[Path | None, _folder("Where all output goes. Default: exp/run, or exp/demo.")] = None,
    config: ConfigName = "default",
    systems: Annotated[str | None, typer.Option(metavar="A,B", help="Default: the configuration's.")] = None,
    stage: Annotated[int, typer.Option(min=0, max=8, metavar="N", help="The first stage to run.")] = 0,
    stop_stage: Annotated[int, typer.Option(min=0, metavar="N", help="The last stage to run.")] = 8,
    nj: JobCount = None,
    cmd: Launcher = "local",
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Let test speakers be in training.")
    ] = False,
) -> None:
    """Train and score language identifiers. The same as ./run.sh.

    Stages: 0 data, 1 features, 2 phones, 3 units, 4 decode, 5 supervectors,
    6 classifiers, 7 score, 8 report.
    """
    from asmlid.recipe import launch
    from asmlid.recipe.plan import Plan
    from asmlid.utils.config.load import load_config
    from asmlid.utils.errors import ConfigError
    from asmlid.utils.jobs import Jobs

    if stop_stage < stage:
        raise ConfigError(f"--stop-stage {stop_stage} comes before --stage {stage}")
    if not train and (test or acoustic or transcribed or dev):
        raise ConfigError("--train is missing; only the demo, which takes no data, runs without it")
    settings = load_config(config)
    names = settings.run.systems if systems is None else [name.strip() for name in systems.split(",")]
    plan = Plan(
        config=settings, systems=list(dict.fromkeys(filter(None, names))), first_stage=stage, nj=nj, cmd=cmd
    )
    plan.command, plan.directory = shlex.join(["asmlid", *sys.argv[1:]]), str(Path.cwd())
    plan.allow_overlap, plan.synthetic = allow_overlap, not train
    launch.check_tools(plan)
    Jobs(nj, cmd)

    exp = exp or Path("exp/run" if train else "exp/demo")
    launch.lock(exp)
    if not train:
        from asmlid.local.corpora.demo import prepare_demo

        demo = prepare_demo(exp / "corpus")
        train, test = demo["train"], [demo["test"]]
    plan.train = plan.add(train, exp, training=True)
    plan.tests = list(dict.fromkeys(plan.add(folder, exp, training=False) for folder in test or []))
    plan.acoustic, plan.transcribed, plan.dev = (
        plan.add(folder, exp, training=True) if folder else None for folder in (acoustic, transcribed, dev)
    )
    if stage:
        from asmlid.recipe.sets import Sets

        Sets(exp, plan, Jobs(1)).check_tables()
    plan.save(exp)
    launch.become_run_sh(exp, stage, stop_stage)


@app.command("stage")
def run_stage(name: Annotated[str, typer.Argument(metavar="NAME")], exp: Experiment) -> None:
    """Run one stage of an experiment that `run` has planned."""
    from asmlid.recipe import launch, stages
    from asmlid.recipe.plan import STAGES, Plan
    from asmlid.utils.config.load import unknown
    from asmlid.utils.errors import ConfigError

    if name not in STAGES:
        raise ConfigError(unknown("stage", name, STAGES))
    exp, plan = exp.absolute(), Plan.load(exp)
    launch.join_run(exp)
    os.chdir(plan.directory)
    stages.run_stage(name, exp, plan)


@app.command()
def export(
    exp: Experiment,
    system: Annotated[str, typer.Argument(metavar="SYSTEM")],
    out: Annotated[Path, typer.Argument(metavar="MODEL_DIR")],
) -> None:
    """Write any system of a finished experiment as a model folder."""
    from asmlid.recipe.plan import STAGES, Plan
    from asmlid.recipe.scoring import export_system
    from asmlid.recipe.sets import Sets
    from asmlid.recipe.systems import Systems
    from asmlid.utils.errors import ConfigError, listing
    from asmlid.utils.jobs import Jobs
    from asmlid.utils.stamps import Builder

    exp, out, plan = exp.absolute(), out.absolute(), Plan.load(exp)
    if system not in plan.systems:
        raise ConfigError(f"{exp} has no system `{system}`; its last run had {listing(plan.systems)}")
    plan.first_stage = len(STAGES)
    os.chdir(plan.directory)
    with Jobs(1) as jobs:
        export_system(Systems(Sets(exp, plan, jobs)), system, out, Builder(jobs))
