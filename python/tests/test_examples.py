"""Runs the numbered examples and the three jobs, each of which checks its own results."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples" / "python"


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "05"])
def test_the_example_runs(number, tmp_path):
    (example,) = FOLDER.glob(f"{number}_*.py")
    subprocess.run([sys.executable, example], cwd=tmp_path, check=True)


@pytest.mark.parametrize("job", ["table_from_csv", "images_apart", "own_pass"])
def test_the_job_runs(job, tmp_path):
    subprocess.run(
        [sys.executable, FOLDER.with_name("jobs") / f"{job}.py"], cwd=tmp_path, check=True
    )
