"""A sweep on a real one-node Slurm, whose daemons this test starts and stops."""

import errno
import getpass
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from making import COMMAND, cli, cli_process, mentions, stored_predictions
from mudabench.launch import slurm as slurm_launcher
from mudabench.store.folder import RunFolder
from mudabench.training.tensor_files import encode_tensors, read_tensors

PATH = f"{os.environ['PATH']}:/usr/sbin"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=test Nodes=ALL Default=YES State=UP
"""


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def slurm(monkeypatch):
    programs = {name: shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if not all(programs.values()):
        pytest.skip("slurmctld, slurmd, slurm-client and munge are not all installed")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short

        def daemon(name, *arguments):
            process = stack.enter_context(subprocess.Popen([programs[name], *arguments]))
            stack.callback(process.terminate)

        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        daemon("munged", "--foreground", "--force", *(f"--{flag}={home}/munge.{end}" for flag, end in files.items()))
        until((home / "munge.socket").exists)

        for folder in ("state", "spool"):
            (home / folder).mkdir()
        host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, ports=ports, user=getpass.getuser(), home=home)
        )
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        until(lambda: output("sinfo", "--noheader", "--format=%t") == "idle")
        yield
        output("scancel", "--user", getpass.getuser())
        until(lambda: not output("squeue", "--noheader"))


def sweep(features):
    Path("suite.toml").write_text(
        f'dataset = "{features}"\nprotocol = "multi-source"\nmethod = "dctn"\ntarget = "c"\nseeds = 2\nsteps = 3000\n'
    )
    return "sweep", "suite.toml", "--device", "cpu"


@pytest.mark.slow
def test_a_job_that_is_requeued_in_mid_run_resumes_and_ends_as_an_unbroken_one(slurm, features, results):
    command, environment = sweep(features), os.environ | ONE_THREAD
    on_slurm = [*COMMAND, *command, "--launcher", "slurm", "--slurm", "partition=test", "--checkpoint-every", "0.2"]
    with subprocess.Popen(on_slurm, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: len(list(results.glob("runs/*/checkpoint.safetensors"))) == 2)
            task = output("squeue", "--noheader", "--array", "--format=%i").split()[0]
            subprocess.run(["scancel", "--signal=USR2", task], check=True)  # the warning of pre-emption or time-out
            until(lambda: "Restarts=1" in output("scontrol", "show", "job", task))
            until(lambda: output("squeue", "--noheader", "--format=%T", "--jobs", task) == "PENDING")
            [checkpoint] = until(lambda: [p for p in results.glob("runs/*/checkpoint.safetensors") if not running(p)])
            marked = mark_time_spent(checkpoint)
            # Slurm would hold it for two minutes, and revokes its credential if it starts in the same second.
            output("scontrol", "update", f"JobId={task}", "StartTime=now+3")
            message = process.communicate(timeout=300)[1]
        finally:
            process.kill()
    assert process.returncode == 0, message
    assert json.loads(checkpoint.with_name("run.json").read_bytes())["effort"]["seconds"] > marked

    assert cli_process(*command, "--workers", 2, "--results-dir", "unbroken", env=environment).returncode == 0
    assert len(stored_predictions(results)) == 2
    assert stored_predictions(results) == stored_predictions(Path("unbroken"))


@pytest.mark.slow
def test_a_search_under_label_shift_gives_what_it_gives_locally(slurm, features, results):
    command = (*sweep(features), "--seed", 0, "--steps", 5, "--search", 2, "--label-shift", "tail")
    assert cli_process(*command, "--launcher", "slurm", env=os.environ | ONE_THREAD).returncode == 0
    assert cli_process(*command, "--results-dir", "local", env=os.environ | ONE_THREAD).returncode == 0
    assert len(stored_predictions(results)) == 2
    assert stored_predictions(results) == stored_predictions(Path("local"))


def running(checkpoint):
    return RunFolder(checkpoint.parent).is_running()


def mark_time_spent(checkpoint, seconds=1e6):
    """A run that started afresh would predict the same, so only this mark shows that it resumed."""
    tensors, state = read_tensors(checkpoint, "state")
    checkpoint.write_bytes(encode_tensors(tensors, "state", json.dumps(json.loads(state) | {"seconds": seconds})))
    return seconds


def tasks():
    return output("squeue", "--noheader", "--array", "--format=%i").split()


@pytest.mark.slow
def test_a_repeated_sweep_waits_for_what_is_queued_and_submits_again_only_what_was_cancelled(slurm, features, results):
    command = [*COMMAND, *sweep(features), "--steps", "5", "--launcher", "slurm"]
    with subprocess.Popen([*command, "--slurm", "begin=now+3600"]) as first:
        until(lambda: len(list(results.glob("slurm/tasks/[!.]*"))) == 2)
        first.kill()
    kept, cancelled = tasks()
    assert "CPUs/Task=4" in output("scontrol", "show", "job", kept)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as second:
        try:
            assert any(mentions(line, "2", "already", "queue") for line in second.stderr)
            assert tasks() == [kept, cancelled]
            output("scancel", cancelled)
            output("scontrol", "update", f"JobId={kept}", "StartTime=now")
            message = second.communicate(timeout=300)[1]
        finally:
            second.kill()
    assert (second.returncode, message.count("Submitted")) == (0, 1), message
    assert {json.loads(path.read_bytes())["environment"]["threads"] for path in results.glob("runs/*/run.json")} == {
        int(os.environ.get("OMP_NUM_THREADS", 4))
    }


@pytest.mark.slow
def test_one_job_fills_the_cache_before_the_runs_start(slurm, tree, results, tmp_path, monkeypatch):
    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "empty"))
    command = (*sweep(tree), "--target", "dslr", "--backbone", "cnn-mini", "--steps", 2, "--launcher", "slurm")
    with subprocess.Popen([*COMMAND, *map(str, command)], stderr=subprocess.PIPE, text=True) as process:
        try:
            filler = next(line.split()[3].rstrip(",") for line in process.stderr if "fills the cache" in line)
            assert any("its logs" in line for line in process.stderr)
            assert f"afterany:{filler}" in output("squeue", "--noheader", "--format=%E")
            assert process.wait(300) == 0
        finally:
            process.kill()
    assert "Traceback" not in next(results.glob(f"slurm/{filler}_*log.err")).read_text()
    again = cli(*command, "--seed", 5)
    assert (again.exit_code, "fills the cache" in again.stderr) == (0, False)


@pytest.mark.slow
def test_a_failing_squeue_ends_the_command_with_its_words(slurm, features, tmp_path, monkeypatch):
    (broken := tmp_path / "squeue").write_text("#!/bin/sh\necho unrecognized option >&2; exit 1")
    broken.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}:{PATH}")
        patch.setattr(slurm_launcher, "_FIRST_POLL_SECONDS", 0.01)
        result = cli(*sweep(features), "--launcher", "slurm")
    assert (result.exit_code, tasks()) == (1, [])
    assert mentions(result.stderr, "squeue", "12", "unrecognized option")


@pytest.mark.slow
def test_a_file_system_without_locks_is_refused_before_anything_is_submitted(slurm, features, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    result = cli(*sweep(features), "--launcher", "slurm")
    assert (result.exit_code, tasks()) == (1, [])
    assert "has no locks (Function not implemented)" in result.stderr


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("array_parallelism=many", "must be a whole number"),
        ("cpus-per-task=0", "must be a whole number"),
        ("comment=one\necho two", "must be one line"),
        ("a\nb=1", "the long name of an sbatch option"),
        ("output=log.txt", "cannot set output"),
    ],
)
def test_a_bad_option_is_refused_before_slurm_sees_it(features, results, option, cause):
    result = cli(*sweep(features), "--launcher", "slurm", "--slurm", option)
    assert (result.exit_code, cause in result.stderr, results.exists()) == (2, True, False)


@pytest.mark.slow
def test_an_option_that_slurm_refuses_gets_its_reason(slurm, features):
    result = cli(*sweep(features), "--launcher", "slurm", "--slurm", "partition=nowhere")
    assert result.exit_code == 1
    assert "invalid partition" in result.stderr.lower()


@pytest.mark.slow
def test_a_gpu_is_not_reserved_for_runs_on_the_cpu(slurm, features, results):
    result = cli(*sweep(features), "--launcher", "slurm", "--slurm", "gres=gpu:1", "--device", "cpu")
    assert result.exit_code == 2
    assert "Add --device cuda" in result.stderr
    assert stored_predictions(results) == {}
