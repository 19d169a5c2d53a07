"""What a run decides and says before stage 0."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asmlid.recipe.forecast import estimate_hours, forecast
from asmlid.recipe.options import resolve
from asmlid.recipe.plan import Plan
from asmlid.tables import complete_config
from asmlid.utils.config.load import load_config
from asmlid.utils.datadir import DataDir, Utterance
from asmlid.utils.errors import ConfigError


def segments(hours):
    """So many segments of an hour each."""
    utterances = [Utterance(f"u{n}", "r", "s", ["de", "en"][n % 2], 0, 3600) for n in range(hours)]
    return DataDir({"r": "absent.wav"}, utterances)


def said(systems, data, cores=1, **roles):
    plan = Plan(command="", directory="", systems=systems, train="train", **roles)
    return forecast(plan, complete_config(load_config()), {"train": data}, cores).splitlines()


def minutes(line):
    count, unit = line.split(": ")[1].split()
    return int(count.replace(",", "")) * (60 if unit.startswith("hour") else 1)


def test_slow_systems_are_named_with_their_times_and_the_way_to_do_without():
    systems = ["default", "pasm-svm", "pasm-lattice", "ivector"]
    heading, pasm, ivector, advice = said(systems, segments(8))
    assert "about 8 hours of audio on 1 core" in heading and advice.endswith("add: --systems default")
    assert pasm.startswith("  pasm-svm, pasm-lattice: ") and ivector.startswith("  ivector: ")
    assert said(["pasm-svm"], segments(8))[1:] == [pasm.replace(", pasm-lattice", "")]
    assert minutes(said(systems, segments(8), cores=2)[2]) == pytest.approx(minutes(ivector) / 2, abs=1)
    assert minutes(said(systems, segments(80))[2]) > 10 * minutes(ivector)


def test_default_is_slow_only_if_its_network_is_trained():
    assert said(["default"], segments(8)) == []
    assert said(["default"], segments(8), acoustic="train")[1].startswith("  default: ")


def test_hours_are_estimated_without_running_a_command(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(36 * 8000), 8000)
    utterances = [Utterance(f"u{n}", "r", "s", "de") for n in range(100)]
    for entry in (str(tmp_path / "a.wav"), f"cat {tmp_path}/a.wav | tee {tmp_path}/ran |"):
        assert estimate_hours(DataDir({"r": entry}, utterances)) == pytest.approx(1)
    assert (
        "for each hour of audio"
        in said(["ivector"], DataDir({"r": f"touch {tmp_path}/ran |"}, utterances))[0]
    )
    assert not (tmp_path / "ran").exists()


def parse(arguments):
    kinds = {"--stage": int, "--systems": str}
    return {
        name[2:]: kinds.get(name, Path)(value) for name, value in zip(*[iter(arguments)] * 2, strict=True)
    }


def test_a_stage_alone_goes_on_with_the_experiment_that_ran_last(tmp_path, monkeypatch, capsys):
    def ran(name, command, when):
        (path := tmp_path / "exp" / name / "run.json").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"command": command, "directory": str(tmp_path)}))
        os.utime(path, (when, when))

    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="has no run to go on with"):
        resolve(["--stage", "5"], parse)
    ran("demo", "asmlid run --exp exp/demo", 1)
    ran("run", "asmlid run --train mine --exp exp/run", 2)
    expected = {"train": tmp_path / "mine", "exp": tmp_path / "exp/run", "stage": 8}
    assert resolve(["--stage", "8"], parse)[0] == expected and "exp/run" in capsys.readouterr().err
    assert resolve(["--systems", "gmm"], parse)[0]["exp"].name == "demo"
    assert "add: --exp exp/run" in capsys.readouterr().err
    ran("demo", "asmlid run --exp exp/demo", 3)
    assert resolve(["--stage", "8"], parse)[0] == {"exp": tmp_path / "exp/demo", "stage": 8}
    with pytest.raises(ConfigError, match="typo has no run"):
        resolve(["--exp", "exp/typo", "--stage", "5"], parse)
