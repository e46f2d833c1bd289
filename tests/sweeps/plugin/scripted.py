"""A user's trainer that misbehaves on request, and notes each call in calls.jsonl."""

import errno
import json
import os
import signal
import time
from pathlib import Path

import psutil
import torch

from hierfeat.trainers import Fit, Trainer


def full_disk(*paths):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Scripted(Trainer):
    def __init__(self, **script):
        self.script = script

    def fit(self, problem, n):
        call = {
            "d": problem.d,
            "n": n,
            "seed": problem.seed,
            "pid": os.getpid(),
            "job_pid": psutil.Process(os.getpgrp()).ppid(),  # its worker leads the group
            "threads": torch.get_num_threads(),
            "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "greeting": os.environ.get("GREETING"),
        }
        with open("calls.jsonl", "a") as calls:
            calls.write(json.dumps(call) + "\n")
        acts = {key for key, value in self.script.items() if value in (n, "all")}
        while "wait_at" in acts and not Path("gate").exists():
            time.sleep(0.05)
        if not Path("mended").exists():
            if "raise_at" in acts:
                raise ValueError(f"[bold]no luck[/bold] with seed {problem.seed}")
            if "break_cuda_at" in acts:
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
            if "die_at" in acts:
                os.kill(os.getpid(), signal.SIGKILL)
            if "fill_disk_at" in acts:
                os.replace = full_disk
        # The target has mean 0 and variance 1, so the test MSE is about 1 + (100 / n)^2.
        return Fit(model=lambda x: x[:, 0] * 0 + 100 / n)
