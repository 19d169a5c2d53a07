import json
import subprocess

import numpy as np
import pytest

from asmlid.local.evaluation.intervals import Resamples
from asmlid.local.evaluation.metrics import measure
from asmlid.local.evaluation.results import Trials, evaluate, format_results
from asmlid.local.evaluation.scores import Scores
from asmlid.local.evaluation.tables import format_paper_tables
from asmlid.utils.errors import DataError


def simulate(truth, languages=4, strength=1.5, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(truth), languages))
    return strength * (noise + strength * np.eye(languages)[truth])


def as_inputs(values, truth, speakers=()):
    ids = [f"u{index:05}" for index in range(len(truth))]
    labels = {key: f"l{column}" for key, column in zip(ids, truth, strict=True)}
    scores = Scores(ids, [f"l{column}" for column in range(values.shape[1])], values)
    return scores, Trials(labels, dict(zip(ids, map(str, speakers), strict=False)))


def metrics_of(values, truth, speakers=()):
    scores, trials = as_inputs(values, truth, speakers)
    result = evaluate({"a": {"test": scores}}, {"test": trials}, None)
    json.dumps(result, allow_nan=False)
    return result["systems"]["a"]["test"]


def cavg_by_definition(accepted, truth):
    languages = range(accepted.shape[1])
    rate = [[accepted[truth == true, target].mean() for true in languages] for target in languages]
    return np.mean(
        [(1 - rate[t][t] + np.mean([rate[t][m] for m in languages if m != t])) / 2 for t in languages]
    )


def test_cavg_agrees_with_nists_scorer():
    percent = [[80, 10, 10], [60, 30, 10], [40, 50, 10], [20, 10, 70]]
    percent += [[10, 80, 10], [50, 40, 10], [10, 20, 70], [25, 35, 40]]
    metrics = metrics_of(np.log(np.array(percent) / 100), [0, 0, 0, 0, 1, 1, 2, 2])
    assert metrics["cavg_top"] == pytest.approx(0.25)
    assert metrics["cavg"] == pytest.approx(0.1667, abs=5e-5)
    assert metrics["error"] == 0.375
    assert metrics["language_error"] == pytest.approx(1 / 3)
    assert metrics["confusions"]["l0"] == {"l0": 2, "l1": 1, "l2": 1}


@pytest.mark.parametrize("seed", range(4))
def test_metrics_agree_with_brute_force(seed):
    truth = np.repeat(range(4), [20, 7, 3, 11])
    values = simulate(truth, seed=seed).round()
    values[0] = 3
    likely = np.exp(values)
    ratios = np.log(likely / ((likely.sum(1, keepdims=True) - likely) / 3)).round(8)
    top = np.eye(4, dtype=bool)[values.argmax(1)] & (np.ptp(values, axis=1) > 0)[:, None]
    bits = -np.log2(likely[np.arange(41), truth] / likely.sum(1))
    metrics = metrics_of(values, truth)
    assert metrics["cavg_top"] == pytest.approx(cavg_by_definition(top, truth))
    assert metrics["cavg"] == pytest.approx(cavg_by_definition(ratios > 0, truth))
    assert metrics["min_cavg"] == pytest.approx(
        min(cavg_by_definition(ratios > t, truth) for t in ratios.flat)
    )
    assert metrics["cllr"] == pytest.approx(np.mean([bits[truth == column].mean() for column in range(4)]))


@pytest.mark.parametrize("strength", [0.3, 1.5, 3])
def test_eer_agrees_with_kaldi(strength):
    from asmlid.utils.kaldi.install import kaldi_binary

    truth = np.repeat(range(4), [900, 500, 400, 200])
    values = simulate(truth, strength=strength)
    ratios, is_target = as_inputs(values, truth)[0].ratios(), np.eye(4, dtype=bool)[truth]
    targets, others = ratios[is_target], ratios[~is_target]
    lines = [f"{score} target\n" for score in targets] + [f"{score} nontarget\n" for score in others.flat]
    command = [kaldi_binary("compute-eer"), "-"]
    percent = subprocess.run(command, input="".join(lines), text=True, capture_output=True, check=True).stdout
    assert metrics_of(values, truth)["eer"] == pytest.approx(float(percent) / 100, abs=1.01 / len(truth))


def test_a_resample_is_the_metric_of_its_drawn_speakers():
    truth, speakers = np.arange(600) % 3, np.arange(600) // 20
    values = simulate(truth, 3)
    resamples = Resamples(truth, speakers)
    drawn = {
        name: found.drawn for name, found in measure(as_inputs(values, truth)[0], truth, resamples).items()
    }
    for index in range(3):
        copies = np.rint(resamples.pooled[index, resamples.cell] * 600).astype(int)
        assert all(len(set(copies[speakers == speaker])) == 1 for speaker in range(30))
        expected = metrics_of(values.repeat(copies, 0), truth.repeat(copies))
        for name in drawn:
            tolerance = 0.006 if name in ("eer", "min_cavg") else 1e-9
            assert drawn[name][index] == pytest.approx(expected[name], abs=tolerance)


def test_repeating_a_speakers_trials_does_not_narrow_intervals():
    truth = np.arange(60) % 4
    values, speakers = simulate(truth), np.arange(60)
    once = metrics_of(values, truth, speakers)["intervals"]["error"]
    repeated = values.repeat(25, 0), truth.repeat(25)
    assert metrics_of(*repeated, speakers.repeat(25))["intervals"]["error"] == pytest.approx(once)
    assert np.ptp(metrics_of(*repeated)["intervals"]["error"]) < np.ptp(once) / 3


def test_interval_of_very_many_speakers_is_binomial():
    truth = np.arange(8000) % 4
    metrics = metrics_of(simulate(truth), truth)
    expected = 2 * 1.96 * np.sqrt(metrics["error"] * (1 - metrics["error"]) / 8000)
    assert np.ptp(metrics["intervals"]["error"]) == pytest.approx(expected, rel=0.12)


def test_comparison_is_paired():
    truth = np.arange(200) % 4
    worse = simulate(truth)
    better = worse.copy()
    better[:30] = np.eye(4)[truth[:30]]
    systems = {"new": better, "old": worse, "perfect": np.eye(4)[truth]}
    scores = {name: {"test": as_inputs(values, truth)[0]} for name, values in systems.items()}
    trials = {"test": as_inputs(worse, truth)[1]}
    result = evaluate(scores, trials, "old")
    new, old = (result["systems"][name]["test"] for name in ("new", "old"))
    assert new["intervals"]["language_error"][1] > old["language_error"]
    assert new["against_baseline"]["intervals"]["difference"][1] < 0
    assert new["against_baseline"]["intervals"]["ratio"][1] < 1
    assert new["against_baseline"]["ratio"] == pytest.approx(new["language_error"] / old["language_error"])
    assert f"{new['against_baseline']['ratio']:.2f} [" in format_results(result)

    against_perfect = evaluate(scores, trials, "perfect")
    json.dumps(against_perfect, allow_nan=False)
    assert against_perfect["systems"]["old"]["test"]["against_baseline"]["ratio"] is None


@pytest.mark.parametrize("languages", [2, 3, 7, 56])
def test_equal_scores_are_errors_and_accept_nothing(languages):
    metrics = metrics_of(np.full((4, languages), -np.log(languages)), [0, 0, 1, 1])
    assert (metrics["error"], metrics["no_speech"]) == (1, 4)
    assert [metrics[name] for name in ("cavg", "cavg_top", "min_cavg", "eer")] == pytest.approx([0.5] * 4)
    assert metrics["cllr"] == pytest.approx(np.log2(languages))


def test_one_language_and_one_speaker():
    truth = np.full(40, 2)
    metrics = metrics_of(simulate(truth), truth, ["only"] * 40)
    assert metrics["per_language"] == {"l2": metrics["error"]}
    assert metrics["language_error"] == pytest.approx(metrics["error"])
    assert metrics["intervals"]["error"][0] < metrics["error"] < metrics["intervals"]["error"][1]


def test_dialects_count_as_their_language_and_apart():
    scores = Scores(["c", "b", "a", "extra"], ["fr", "en"], np.array([[1, 0], [1, 0], [0, 1], [0, 1]]))
    trials = Trials({"a": "en.north", "b": "en.am.south", "c": "fr"})
    metrics = evaluate({"s": {"t": scores}}, {"t": trials}, "absent")["systems"]["s"]["t"]
    assert metrics["per_language"] == {"en": 0.5, "fr": 0}
    assert metrics["per_dialect"] == {"en.north": 0, "en.am.south": 1}


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"a": "en", "lost": "fr"}, "s on t: .*1 trial.*lost"), ({"a": "de"}, "for de, only")],
)
def test_unscored_trials_and_languages_are_refused(labels, message):
    with pytest.raises(DataError, match=message):
        evaluate({"s": {"t": Scores(["a"], ["en", "fr"], np.eye(2)[:1])}}, {"t": Trials(labels)}, None)


def test_paper_tables():
    result = {
        "sets": {"t_10": {}, "t_30": {}},
        "systems": {"a": {"t_10": {"error": 0.25}, "t_30": {"error": 0.1}}},
    }
    ran = {"label": "A|<b>", "system": "a", "published": {"t_30": 86.1}}
    not_run = {"label": "B", "system": "b", "published": {"t_10": 1}}
    tables = [
        {"title": title, "measure": "accuracy", "published_on": "OGI", "rows": rows}
        for title, rows in [("One", [ran, not_run]), ("Two", [not_run])]
    ]
    title, _, head, _, row = format_paper_tables(tables, result).splitlines()
    assert title == "**One (accuracy, %)**"
    assert [cell.strip() for cell in head.split("|")[2:5]] == ["t_10", "t_30", "published: OGI"]
    assert row.replace(" ", "") == r"|A\|\<b>|75.0|90.0|86.1|"
