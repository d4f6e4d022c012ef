"""A process that compiles, runs and checks many programs (tools/lanewise-cpu/Trials.cpp)."""

import json
import re
import resource
import signal
import subprocess

import harness

CPU_SECONDS = 20
"""For one program. A limit on wall time would fail on a busy machine."""
DATA_BYTES = 4 << 30


class Failure(Exception):
    """`kind` is what a reduction must keep."""

    def __init__(self, phase, details):
        cause = details.split("error: ", 1)[-1].partition("\n")[0]
        cause = " ".join(re.findall(r"\b[a-z_.]{2,}\b", cause.replace("program.mlir", "")))
        self.kind = phase if phase == "wrong value" or not cause else f"{phase}: {cause[:60]}"
        self.phase, self.details = phase, details[:2000]
        super().__init__(self.kind, self.details)


def environment(device):
    # Every kernel is new, and short-lived.
    return harness.environment(device) | {"MESA_SHADER_CACHE_DISABLE": "1", "LP_NUM_THREADS": "1"}


def start(command, device):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(
        list(map(str, command)), env=environment(device), errors="replace", **pipes
    )
    # A sanitizer reserves more than any such limit.
    if not harness.WITH_MODULE["LD_PRELOAD"]:
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (DATA_BYTES, DATA_BYTES))
    return process


def call(phase, *command, device=None):
    """Runs another tool, which must succeed."""
    with start(command, device) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        said = process.communicate()[0]
    if process.returncode == -signal.SIGKILL:
        raise Failure(phase, "too slow")
    if process.returncode:
        raise Failure(phase, said or "crashed")


class Worker:
    """Runs programs on `device`, or with None in the simulator. It starts again after a crash."""

    def __init__(self, device):
        self.device, self.process = device, None

    def close(self):
        if self.process:
            self.process.communicate()
        self.process = None

    def run(self, **request):
        """Raises `Failure`."""
        self.process = self.process or start([harness.BIN / "lanewise-cpu", "--serve"], self.device)
        request |= {"on_device": bool(self.device), "seconds": CPU_SECONDS}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        phase, said = "worker", ""
        for line in self.process.stdout:
            if not line.startswith("@{"):
                said += line.lstrip("\n")
                continue
            reply = json.loads(line[1:])
            if "phase" in reply:
                phase = reply["phase"]
            elif harness.LAYER_MESSAGE.search(said):
                raise Failure("validation layer", said)
            elif reply["error"] is None:
                return
            else:
                raise Failure(phase, reply["error"])
        too_slow = self.process.wait() == -signal.SIGPROF
        self.close()
        raise Failure(phase, f"{'too slow' if too_slow else 'crashed'}\n{said}")
