import errno
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import job_tasks
import pytest
from job_tasks import lingering, wait_until
from slurm_cluster import PARTITION, slurm_cluster

from asmlid.utils.errors import ConfigError, DataError, JobError
from asmlid.utils.jobs import Jobs

LAUNCHER = Path(__file__).with_name("launcher.sh")
COMMANDS = {
    "local": "local",
    "launcher": f"{shlex.quote(str(LAUNCHER))} --mem 4G",
    "detached": f"{shlex.quote(str(LAUNCHER))} --detach true",
    "slurm": f"slurm --partition {PARTITION} --mem 1G --time 0:05:00",
}
on_slurm = pytest.mark.xdist_group("slurm")


def through(*kinds):
    cases = [pytest.param(kind, marks=[on_slurm] * (kind == "slurm")) for kind in kinds]
    return pytest.mark.parametrize("cmd", cases, indirect=True)


everywhere = through("local", "launcher", "slurm")


@pytest.fixture(scope="session")
def slurm():
    with slurm_cluster() as variables:
        yield variables


@pytest.fixture
def cmd(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if request.param == "slurm":
        for name, value in request.getfixturevalue("slurm").items():
            monkeypatch.setenv(name, value)
        wait_until(lambda: not queued())
    return COMMANDS[request.param]


def run(cmd, folder, function, tasks, nj=2):
    with Jobs(nj, cmd) as jobs:
        return jobs.map("step.1", function, tasks, folder / "work", folder / "log")


def named_log(error):
    return Path(str(error.value).rpartition("; see ")[2]).read_text()


def queued():
    return subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i"], text=True).split()


@contextmanager
def driver(cmd, folder):
    """A run in another process, with two tasks under way."""
    with subprocess.Popen([sys.executable, job_tasks.__file__, cmd, folder], process_group=0) as process:
        try:
            yield process
        finally:
            process.kill()


@everywhere
def test_results_come_in_order_whatever_the_paths(cmd, tmp_path, monkeypatch):
    folder = tmp_path / 'JOB\'s "new" $(touch pwned) 100%a \\ é'
    folder.mkdir()
    monkeypatch.chdir(folder)
    with Jobs(2, cmd) as jobs:
        results = jobs.map("JOB.1", job_tasks.square, [(n,) for n in range(7)], Path("work"), Path("log"))
    assert results == [0, 1, 4, 9, 16, 25, 36]
    assert {path.name for path in folder.iterdir()} <= {"work", "log"}
    assert [path.name for path in (folder / "work").iterdir()] == ["JOB.1"]
    assert not list(tmp_path.glob("cache/asmlid/links/*"))
    if cmd != "local":
        assert "tasks 2 4 6 on" in (folder / "log/_.1.2.log").read_text()
        assert not (folder / "log/_.1.3.log").exists()


@everywhere
def test_a_rerun_redoes_only_unfinished_tasks(cmd, tmp_path):
    finished = [tmp_path / f"work/step.1/{number}.pickle" for number in (1, 2)]
    tasks = [(tmp_path, "a"), (tmp_path, "b"), (tmp_path, "c", finished)]
    with pytest.raises(DataError, match=r"^not yet$"):
        run(cmd, tmp_path, job_tasks.count_runs, tasks)
    assert run(cmd, tmp_path, job_tasks.count_runs, tasks) == ["a", "b", "c"]
    assert [(tmp_path / name).read_text() for name in "abc"] == ["x", "x", "xx"]


def test_workers_last_across_calls_and_are_replaced_after_a_failure(tmp_path):
    with Jobs(2) as jobs:
        first, second = (set(jobs.map(title, os.getpid, [()] * 6, tmp_path, tmp_path)) for title in "ab")
        assert first == second and len(first - {os.getpid()}) == 2
        with pytest.raises(JobError):
            jobs.map("c", job_tasks.fail, [("worker",)], tmp_path, tmp_path)
        assert jobs.map("d", job_tasks.square, [(2,), (3,)], tmp_path, tmp_path) == [4, 9]


def test_one_job_runs_in_this_process(tmp_path):
    assert run("local", tmp_path, os.getpid, [()], nj=1) == [os.getpid()]


def test_no_tasks(tmp_path):
    assert run(COMMANDS["launcher"], tmp_path, os.getpid, []) == []


def test_imap_reads_each_result_when_it_is_wanted(tmp_path):
    with Jobs(1) as jobs:
        results = jobs.imap("a", job_tasks.square, [(2,), (3,)], tmp_path, tmp_path)
    assert next(results) == 4
    shutil.copy(tmp_path / "a/1.pickle", tmp_path / "a/2.pickle")
    assert list(results) == [4]


@pytest.mark.parametrize("nj", [1, 2])
def test_tasks_get_one_blas_thread(nj, tmp_path):
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_limits

    with threadpool_limits(2):
        assert run("local", tmp_path, job_tasks.blas_threads, [()], nj) == [{1}]


@through("launcher")
def test_jobs_get_the_folder_and_kaldi_of_the_run(cmd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KALDI_ROOT", "/my $kaldi")
    assert run(cmd, tmp_path, job_tasks.surroundings, [()]) == [(tmp_path, "/my $kaldi", "1")]


@pytest.mark.parametrize(
    ("command", "nj"), [("local", 1), ("local", 2), (COMMANDS["launcher"], 2)], ids=range(3)
)
def test_errors_reach_the_caller(command, nj, tmp_path):
    with pytest.raises(DataError, match=r"^wav.scp:3: no such file$"):
        run(command, tmp_path / "1", job_tasks.fail, [("data",)], nj)
    with pytest.raises(OSError) as error:
        run(command, tmp_path / "2", job_tasks.fail, [("disk",)], nj)
    assert error.value.errno == errno.ENOSPC
    with pytest.raises(JobError, match=r"step.1: task 2 failed with KeyError") as error:
        run(command, tmp_path / "3", job_tasks.fail, [("fine",), ("bug",)], nj)
    assert 'return {}["key"]' in named_log(error)


@pytest.mark.parametrize(("how", "logged"), [("crash", "in fail"), ("unsendable", "UnsendableError: odd")])
def test_odd_failures_leave_a_traceback(how, logged, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # For any core file.
    with pytest.raises(JobError, match="task 1") as error:
        run("local", tmp_path, job_tasks.fail, [(how,)])
    assert logged in named_log(error)


@everywhere
def test_a_killed_worker_is_named(cmd, tmp_path):
    with pytest.raises(JobError, match=r"step.1: task 2 was killed by signal 9") as error:
        run(cmd, tmp_path, job_tasks.fail, [("fine",), ("worker",)])
    assert "killed" in named_log(error)


@through("launcher", "slurm")
def test_a_killed_job_is_named(cmd, tmp_path):
    with pytest.raises(JobError, match=r"step.1: job 2 .*(FAILED|status 1)") as error:
        run(cmd, tmp_path, job_tasks.fail, [("fine",), ("job",)])
    assert "tasks 2 on" in named_log(error)


@everywhere
def test_a_failure_ends_the_other_tasks_and_their_programs(cmd, tmp_path):
    with pytest.raises(DataError, match="gave up"):
        run(cmd, tmp_path, job_tasks.linger, [(tmp_path, "a"), (tmp_path, "b", "a")])
    assert len(list(tmp_path.glob("*.pids"))) == 2
    wait_until(lambda: not lingering(tmp_path))


@through("local", "detached", "slurm")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_nothing_outlives_the_run(cmd, sent, tmp_path):
    with driver(cmd, tmp_path) as process:
        wait_until(lambda: len(lingering(tmp_path)) == 4)
        os.killpg(process.pid, sent)
        assert process.wait(60) == -sent
    wait_until(lambda: not lingering(tmp_path))


@through("slurm")
def test_ctrl_c_cancels_jobs_that_have_not_started(cmd, tmp_path):
    with driver(f"{cmd} --hold", tmp_path) as process:
        wait_until(lambda: len(queued()) == 2)
        os.killpg(process.pid, signal.SIGINT)
        process.wait(60)
    wait_until(lambda: not queued())


@through("slurm")
def test_a_rerun_cancels_jobs_that_a_lost_machine_left(cmd, tmp_path):
    with driver(f"{cmd} --hold", tmp_path) as process:
        wait_until(lambda: len(queued()) == 2)
        process.send_signal(signal.SIGSTOP)  # Frozen, it neither watches nor cleans up.
        assert run("local", tmp_path, job_tasks.square, [(3,)]) == [9]
        assert not queued()


@through("detached")
def test_jobs_stop_when_their_work_is_cleared(cmd, tmp_path):
    with driver(cmd, tmp_path) as process:
        wait_until(lambda: len(lingering(tmp_path)) == 4)
        process.send_signal(signal.SIGSTOP)
        shutil.rmtree(tmp_path / "work")
        wait_until(lambda: not lingering(tmp_path))
        assert not (tmp_path / "work").exists()


@through("slurm")
def test_a_job_that_misses_its_deadline_is_named(cmd, tmp_path):
    with pytest.raises(JobError, match=r"job 1 ended in Slurm's state DEADLINE"):
        run(f"{cmd} --time 0:01:00 --deadline now+61 --begin now+3", tmp_path, job_tasks.square, [(1,)])


@through("slurm")
def test_options_reach_sbatch(cmd, tmp_path):
    with pytest.raises(JobError, match="Invalid partition"):
        run("slurm --partition nowhere", tmp_path, job_tasks.square, [(1,)])


@pytest.mark.parametrize(
    ("nj", "command", "message"),
    [
        (0, "local", "at least 1"),
        (1, "local --mem 4G", "takes no options"),
        (1, "queue.pl 'oops", "No closing quotation"),
        (1, "queue.pl --mem 4G", "queue.pl is not"),
        (1, "slurm", "sbatch is not on PATH"),
    ],
)
def test_a_wrong_command_is_refused_at_once(nj, command, message, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("KALDI_ROOT", raising=False)
    with pytest.raises(ConfigError, match=re.escape(message)):
        Jobs(nj, command)


def test_launchers_are_found_under_kaldi_root(tmp_path, monkeypatch):
    (tmp_path / "egs/wsj/s5/utils").mkdir(parents=True)
    shutil.copy(LAUNCHER, tmp_path / "egs/wsj/s5/utils/site.pl")
    monkeypatch.setenv("KALDI_ROOT", str(tmp_path))
    assert run("site.pl", tmp_path, job_tasks.square, [(3,)]) == [9]


def test_an_unsafe_cache_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    with pytest.raises(ConfigError, match="set XDG_CACHE_HOME"):
        run(COMMANDS["launcher"], tmp_path / "my exp", job_tasks.square, [(3,)])


@through("slurm")
@pytest.mark.parametrize(
    ("option", "reason"), [("--hold", "JobHeld"), ("--cpus-per-task 64", "PartitionConfig")]
)
def test_jobs_that_cannot_start_are_an_error_and_leave_the_queue(cmd, tmp_path, option, reason):
    with pytest.raises(JobError, match=reason):
        run(f"{cmd} {option}", tmp_path, abs, [(1,), (2,)])
    wait_until(lambda: not queued())


@through("slurm")
def test_an_unusual_wait_is_told_once(cmd, tmp_path, capfd):
    assert run(f"{cmd} --begin now+3", tmp_path, abs, [(-1,)]) == [1]
    assert capfd.readouterr().err.count("BeginTime") == 1
