"""The named levels of processor."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from separatrix._runtime.compile import levels


@pytest.mark.parametrize("name", [level.name for level in levels.supported_levels()[-2:]])
def test_every_engine_fits_with_avx2_only_and_with_generic_code(name):
    command = [sys.executable, Path(__file__).with_name("smoke.py")]
    output = subprocess.check_output(command, env=os.environ | {levels.LEVEL_VARIABLE: name}, text=True)
    assert output.count(f"agrees on {name} with") == 6


@pytest.mark.skipif(not levels.IS_X86, reason="other architectures have one level")
@pytest.mark.parametrize(("lacking", "name"), [("", "x86-64-v4"), ("+avx512vl", "x86-64-v3"), ("+fma", "x86-64")])
def test_the_level_is_the_highest_whose_features_are_all_there(monkeypatch, lacking, name):
    features = type(levels.binding.get_host_cpu_features())
    present = features({feature[1:]: feature != lacking for feature in levels.LEVELS[0].features})
    monkeypatch.setattr(levels.binding, "get_host_cpu_features", lambda: present)
    assert levels.supported_levels()[0].name == name


@pytest.mark.skipif(not levels.IS_X86, reason="other architectures have one level")
def test_a_level_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(levels, "supported_levels", lambda: levels.LEVELS[1:])
    with pytest.raises(ValueError, match="runs at most x86-64-v3"):
        levels.require_supported.__wrapped__(levels.LEVELS[0])
