"""A real one-node Slurm on loopback, from Debian's slurmctld, slurmd, slurm-client and munge."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from asmlid.utils.jobs.guard import Guard

PARTITION = "shared"


@contextmanager
def slurm_cluster():
    """Yield the environment variables that point Slurm's commands at a new cluster of 4 CPUs and 16 GB."""
    missing = [name for name in ("munged", "sbatch", "slurmctld", "slurmd") if not shutil.which(name)]
    if os.geteuid() != 0:
        missing.append("root")
    if missing:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"a test cluster needs {', '.join(missing)}")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        folder.chmod(0o755)
        variables = {"SLURM_CONF": str(_configure(folder))}
        environment = os.environ | variables
        log = stack.enter_context((folder / "daemons.log").open("w"))
        guard = Guard("kill -s KILL 0")
        daemons = []

        def start(*command):
            daemons.append(
                subprocess.Popen(command, env=environment, stdout=log, stderr=log, process_group=guard.group)
            )

        def ask(*command):
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()

        def wait_for(condition):
            deadline = time.monotonic() + 60
            while not condition():
                if time.monotonic() > deadline or any(daemon.poll() is not None for daemon in daemons):
                    pytest.fail(f"the test cluster is not working:\n{Path(log.name).read_text()}")
                time.sleep(0.1)

        try:
            (folder / "key").touch(0o600)
            (folder / "key").write_bytes(os.urandom(128))
            files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
            start("munged", "--foreground", "--force", f"--socket={folder / 'socket'}", *files)
            wait_for((folder / "socket").exists)
            start("slurmctld", "-D")
            start("slurmd", "-D")
            wait_for(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle")
            try:
                yield variables
            finally:
                ask("scancel", "--me")
                wait_for(lambda: not ask("squeue", "--noheader"))
        finally:
            guard.fire()
            for daemon in daemons:
                daemon.wait()


def _configure(folder):
    host = socket.gethostname().partition(".")[0]
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    settings = {
        "ClusterName": "asmlid",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder / 'socket'}",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": ports[0],
        "SlurmdPort": ports[1],
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        # Containers have no cgroups to hand out.
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,sched_min_interval=0",
        "SlurmdParameters": "config_overrides",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000",
        "PartitionName": f"{PARTITION} Nodes={host} Default=YES",
    }
    path = folder / "slurm.conf"
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path
