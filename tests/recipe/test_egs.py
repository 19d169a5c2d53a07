import json
import subprocess

import pytest
from commands import ROOT, SPEECH
from corpus_trees import make_lre96, make_ogi

from asmlid.utils.config.load import CONF_DIR

SMALL = """
[tokenizers.pasm32]
units = 8
[tokenizers.pasm64]
units = 16
[tokenizers.pasm-8mix]
gaussians = 1
[tokenizers.pasm-16mix]
gaussians = 1
"""


def run_egs(name, tmp_path, *arguments):
    tiny = (CONF_DIR / "tiny.toml").read_text().replace("vtln = true", "vtln = false")
    (tmp_path / "small.toml").write_text(f'extends = "{name}"\n{tiny}{SMALL}')
    command = [ROOT / "egs" / name / "run.sh", *arguments, "--config", "small.toml", "--nj", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, json.loads((tmp_path / "exp" / name / "results.json").read_text())


def test_lre96_runs_from_the_discs_layout_to_the_tables(corpus, tmp_path):
    folders = make_lre96(tmp_path / "discs", calls=2)
    # One row of each sort from the three tables.
    systems = ["pasm-svm", "api-svm", "pprlm", "pasm-8mix", "pasm32-3gram", "ivector"]
    options = ["--allow-incomplete", "--transcribed", corpus / "train", "--systems", ",".join(systems)]
    printed, result = run_egs("lre96", tmp_path, *folders, *options)
    assert all(f"Table {number}" in printed for number in (1, 2, 3)) and "Harbeck" not in printed
    row = next(line for line in printed.splitlines() if "128 units, bigrams" in line)
    assert "13.9" in row and "LRE96" in printed
    assert list(result["systems"]) == systems and list(result["sets"]) == ["test_3s", "test_10s", "test_30s"]
    assert any("." in dialect for dialect in result["systems"]["pasm-svm"]["test_30s"]["per_dialect"])
    assert result["systems"]["pasm-svm"]["test_30s"]["error"] < 0.4


def test_ogi_runs_from_the_discs_layout_to_the_table(tmp_path):
    printed, result = run_egs("ogi", tmp_path, make_ogi(tmp_path / "disc"))
    row = next(line for line in printed.splitlines() if "Fenons" in line)
    assert "76" in row and "87" in row and "Ma, Li" not in printed
    assert result["systems"]["phone-ngram"]["test_30s"]["error"] < 0.3


@pytest.mark.skipif(not SPEECH.exists(), reason="needs the sample of real speech")
def test_common_voice_runs_on_real_speech(tmp_path):
    options = ["--languages", "de,ja,ta", "--durations", "", "--systems", "default", "--nj", "1"]
    done = subprocess.run(
        [ROOT / "egs/commonvoice/run.sh", SPEECH / "wide", *options], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "exp/commonvoice/results.json").read_text())
    assert result["systems"]["default"]["test"]["language_error"] < 0.25
