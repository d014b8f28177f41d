"""`separatrix-svm-train` and `separatrix-svm-predict`, against LIBSVM's own programs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
JOBS = [
    ("many", ""),
    ("many", "-c 8 -g 0.5 -w7 3 -w-2 0.5 -h 0 -m 10"),
    ("many", "-s 1 -n 0.7 -t 1 -d 2 -r 1"),
    ("many", "-t 0"),
    ("two", "-t 3 -g 0.02 -r -0.5"),
    ("two", "-t 0 -w1 3"),
    ("many-gram", "-t 4"),
    ("two", "-s 2 -n 0.2"),
    ("numbers", "-s 3 -p 0.3 -c 2 -b 1"),
    ("numbers", "-s 3 -p 100"),
    ("numbers", "-s 4 -t 0 -n 0.4"),
    ("numbers-gram", "-s 4 -t 4"),
]


def assert_same_text(found, expected, tolerance):
    """The words are equal and the numbers close."""
    found, expected = (re.sub(r"(?m)^[.*]+\n|#iter = \d+|(?<=sigma=) ", "", text) for text in (found, expected))
    assert NUMBER.sub("0", found) == NUMBER.sub("0", expected)
    numbers = [np.array(NUMBER.findall(text), float) for text in (found, expected)]
    np.testing.assert_allclose(*numbers, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("data", "flags"), JOBS)
def test_each_program_reads_the_others_model_and_prints_the_same(ours, theirs, data, flags):
    logs = ours(f"train -e 1e-7 {flags} {data} ours"), theirs(f"train -e 1e-7 {flags} {data} theirs")
    if "-b 1" not in flags:  # LIBSVM also logs the fits to folds.
        assert_same_text(*(re.sub("(?m)^WARNING.*\n|^\n", "", log) for log in logs), 2e-3)
    assert_same_text(*(Path(name).read_text().partition("\nSV\n")[0] for name in ("ours", "theirs")), 2e-3)
    expected = theirs(f"predict {data}.test theirs expected").replace("-nan", "nan")
    for run, model in (ours, "theirs"), (theirs, "ours"):
        printed = run(f"predict {data}.test {model} found")
        assert_same_text(Path("found").read_text(), Path("expected").read_text(), 2e-3)
        if "-p 100" not in flags:  # The correlation with a constant is rounding error.
            assert_same_text(printed, expected, 2e-3)


@pytest.mark.parametrize("data", ["two", "many"])
def test_probabilities_in_both_directions(ours, theirs, data):
    for train in ours, theirs:
        assert train(f"train -q -b 1 {data}") == ""
        ours(f"predict -b 1 {data}.test {data}.model found")
        theirs(f"predict -b 1 {data}.test {data}.model expected")
        assert Path("found").read_text().splitlines()[0] == Path("expected").read_text().splitlines()[0]
        found, expected = (np.loadtxt(name, skiprows=1) for name in ("found", "expected"))
        assert found[:, 1:] == pytest.approx(expected[:, 1:], abs=3e-3)  # LIBSVM's coupling stops early.
        assert (found[:, 0] != expected[:, 0]).sum() <= 1
        assert ours(f"predict {data}.test {data}.model found") == theirs(f"predict {data}.test {data}.model expected")


@pytest.mark.skipif(sys.platform != "linux", reason="The folds are those of glibc's rand().")
@pytest.mark.parametrize("job", ["-v 3 two", "-v 5 -t 4 two-gram", "-v 4 -s 3 numbers", "-v 2 -s 2 two"])
def test_cross_validation_draws_the_same_folds(ours, theirs, job):
    assert_same_text(ours(f"train -q -e 1e-7 {job}"), theirs(f"train -q -e 1e-7 {job}"), 1e-4)
    assert not list(Path().glob("*.model"))


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="LIBSVM's grid script is not installed.")
def test_libsvms_grid_script_runs_over_ours(files):
    Path("train").write_text(f"#!{sys.executable}\nfrom separatrix._cli.libsvm import train\ntrain()\n")
    Path("train").chmod(0o755)
    grid = [sys.executable, shutil.which("svm-grid"), "-log2c", "1,1,1", "-log2g", "-3,-3,1", "-gnuplot", "null"]
    programs = "./train", shutil.which("svm-train")
    found, expected = (subprocess.check_output([*grid, "-svmtrain", one, "two"], timeout=300) for one in programs)
    assert found == expected


def test_one_class_and_odd_rows(ours, theirs):
    Path("lonely").write_text("3 1:1\n3 2:1\n")
    Path("odd").write_text("+1 0:2 70000000:1\r\n-1 \r\n-1 5:1\r\n")
    for data in "lonely", "odd":
        ours(f"train -g 0.5 -c 10 {data} ours")
        theirs(f"train -g 0.5 -c 10 {data} theirs")
        assert ours(f"predict {data} theirs found") == theirs(f"predict {data} ours expected")
        assert Path("found").read_text() == Path("expected").read_text()


def test_one_class_probabilities_rise_by_tenths(ours):
    ours("train -s 2 -b 1 two")
    ours("predict -b 1 two two.model found")
    labels, inlier, outlier = np.loadtxt("found", skiprows=1).T
    assert inlier + outlier == pytest.approx(1)
    assert inlier[labels == 1].min() == inlier[labels == -1].max() == 0.5
    assert set(inlier) == {0.001, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.999}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train numbers", "use -s 3"),
        ("train -t 4 two", "serial number"),
        ("train -s 1 -n 1 many", "infeasible: class 10 has too little"),
        ("train -c 0 two", "'-c'"),
        ("train two two", "will not be overwritten"),
        ("train absent", "absent: No such file"),
        ("train empty", "empty has no rows"),
        ("train two.model", "two.model: This is not valid"),
        ("predict -b 1 two two.model out", "-b 1"),
        ("predict two many out", "many is not a valid LIBSVM model"),
    ],
)
def test_a_mistake_is_named(ours, line, message):
    Path("empty").touch()
    ours("train two")
    assert message in ours(line, status=2)
    assert not Path("out").exists()
