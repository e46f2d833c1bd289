"""What the tests of `measure` share. The fixture `mine` writes the functions that PLAIN names."""

import json
from pathlib import Path

from hierfeat.measuring.definition import read_measurement, read_question

GOAL = ["--metric", "error", "--threshold", "0.1"]
PLAIN = ["function=mine.run", "d=interval(8,256)", *GOAL]


def measured(cli, *arguments):
    result = cli("measure", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def stored():
    return {path.name: path.stat().st_mtime_ns for path in Path().glob("results/records/*/*.json")}


def defined(*overrides, source=None, metric="error"):
    return read_measurement(source, overrides, read_question(metric, 0.1, None, None, 0.1))
