"""Options that several commands share."""

from typing import Annotated

import typer

JobCount = Annotated[
    int | None,
    typer.Option("--nj", min=1, metavar="N", help="Jobs at once. Default: all cores; 32 on a cluster."),
]
Launcher = Annotated[
    str,
    typer.Option(
        "--cmd", metavar="CMD", help='local, "slurm [sbatch options]", or a launcher such as queue.pl.'
    ),
]
ConfigName = Annotated[
    str, typer.Option("--config", metavar="NAME|FILE", help="A name in conf/, or a TOML file.")
]
