import json
import subprocess

import numpy as np
import pytest
from scipy.stats import binomtest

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


def metrics_of(values, truth, speakers=(), open_set=False):
    scores, trials = as_inputs(values, truth, speakers)
    result = evaluate({"a": {"test": scores}}, {"test": trials}, None, open_set)
    json.dumps(result, allow_nan=False)
    return result["systems"]["a"]["test"]


def rates_by_definition(accepted, truth):
    """LRE07's mean rates of misses, of false alarms on the other targets, and of those out of set."""
    targets = [target for target in range(accepted.shape[1]) if target in truth]
    unknown = truth >= accepted.shape[1]
    return (
        np.mean([1 - accepted[truth == t, t].mean() for t in targets]),
        np.mean([accepted[truth == m, t].mean() for t in targets for m in targets if m != t]),
        accepted[unknown][:, targets].mean() if unknown.any() else None,
    )


def cavg_by_definition(accepted, truth):
    misses, alarms, unknown = rates_by_definition(accepted, truth)
    return 0.5 * misses + (0.5 * alarms if unknown is None else 0.3 * alarms + 0.2 * unknown)


def test_cavg_agrees_with_nists_scorer():
    percent = [[80, 10, 10], [60, 30, 10], [40, 50, 10], [20, 10, 70]]
    percent += [[10, 80, 10], [50, 40, 10], [10, 20, 70], [25, 35, 40]]
    metrics = metrics_of(np.log(np.array(percent) / 100), [0, 0, 0, 0, 1, 1, 2, 2])
    assert metrics["cavg_top"] == pytest.approx(0.25)
    assert metrics["cavg"] == pytest.approx(0.1667, abs=5e-5)
    assert metrics["error"] == 0.375
    assert metrics["language_error"] == pytest.approx(1 / 3)
    assert metrics["confusions"]["l0"] == {"l0": 2, "l1": 1, "l2": 1}


@pytest.mark.parametrize("unknown", [0, 9])
@pytest.mark.parametrize("sizes", [[20, 7, 3, 11], [20, 0, 3, 11], [0, 9, 0, 14]])
def test_metrics_agree_with_brute_force(sizes, unknown):
    truth = np.repeat(range(6), [*sizes, unknown, unknown // 3])
    values = simulate(truth, 6, seed=unknown)[:, :4].round()
    values[0] = 3
    likely, present = np.exp(values), np.flatnonzero(sizes)
    ratios = np.log(likely / ((likely.sum(1, keepdims=True) - likely) / 3)).round(8)
    top = np.eye(4, dtype=bool)[values.argmax(1)] & (np.ptp(values, axis=1) > 0)[:, None]
    metrics = metrics_of(values, truth, open_set=True)
    assert metrics["cavg_top"] == pytest.approx(cavg_by_definition(top, truth))
    assert metrics["cavg"] == pytest.approx(cavg_by_definition(ratios > 0, truth))
    assert metrics["min_cavg"] == pytest.approx(
        min(cavg_by_definition(ratios > t, truth) for t in ratios.flat)
    )
    costs = [np.dot([1, beta], rates_by_definition(ratios > np.log(beta), truth)[:2]) for beta in (1, 9)]
    assert metrics["cprimary"] == pytest.approx(np.mean(costs))
    bits = -np.log2(likely / likely.sum(1, keepdims=True))
    assert metrics["cllr"] == pytest.approx(np.mean([bits[truth == c, c].mean() for c in present]))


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


@pytest.mark.parametrize("classes", [3, 4])
def test_a_resample_is_the_metric_of_its_drawn_speakers(classes):
    truth, speakers = np.arange(600) % classes, np.arange(600) // 20
    values = simulate(truth)[:, :3]
    resamples = Resamples(truth, speakers)
    drawn = {
        name: found.drawn for name, found in measure(as_inputs(values, truth)[0], truth, resamples).items()
    }
    for index in range(3):
        copies = np.rint(resamples.pooled[index, resamples.cell] * 600).astype(int)
        assert all(len(set(copies[speakers == speaker])) == 1 for speaker in range(30))
        expected = metrics_of(values.repeat(copies, 0), truth.repeat(copies), open_set=True)
        for name in drawn:
            tolerance = 0.006 if name in ("eer", "min_cavg", "unknown_eer") else 1e-9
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


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize("wrong", [0, 1])
def test_all_right_or_all_wrong_has_the_exact_binomial_interval_of_the_speakers(wrong, repeats):
    truth, speakers = (np.arange(20) % 2).repeat(repeats), np.arange(20).repeat(repeats)
    metrics = metrics_of(9 * np.eye(2)[truth ^ wrong], truth, speakers)
    for name in ("error", "language_error", "cavg", "cavg_top"):
        assert metrics["intervals"][name] == pytest.approx(binomtest(20 * wrong, 20).proportion_ci())
    assert metrics["per_language_intervals"]["l1"] == pytest.approx(binomtest(10 * wrong, 10).proportion_ci())
    assert all(high - low > 0.05 for low, high in metrics["intervals"].values())


def test_a_language_with_few_speakers_keeps_the_average_in_doubt():
    truth = np.repeat([0, 1], [500, 2])
    intervals = metrics_of(np.eye(2)[truth], truth)["intervals"]
    assert intervals["error"][1] < 0.01 < 0.3 < intervals["language_error"][1]


@pytest.mark.parametrize(("ours", "theirs"), [(0, 0), (0, 8), (8, 8), (20, 20), (20, 0)])
def test_no_comparison_on_twenty_trials_is_certain(ours, theirs):
    truth = np.arange(20) % 2
    inputs = [as_inputs(np.eye(2)[truth ^ (np.arange(20) < errors)], truth) for errors in (ours, theirs)]
    result = evaluate({"a": {"t": inputs[0][0]}, "b": {"t": inputs[1][0]}}, {"t": inputs[0][1]}, "b")
    against = result["systems"]["a"]["t"]["against_baseline"]
    assert np.ptp(against["intervals"]["difference"]) > 0.3
    low, high = against["intervals"]["ratio"]
    assert high is None if not theirs else low <= ours / theirs < high - 0.2
    assert "[0.0, 0.0]" not in format_results(result)


def test_a_threshold_gives_its_precision_and_a_lower_one_does_not():
    truth = np.arange(2000) % 4
    values = simulate(truth)
    top, right = np.exp(values).max(1) / np.exp(values).sum(1), values.argmax(1) == truth
    rows = metrics_of(values, truth)["thresholds"]
    assert [row["wanted"] for row in rows] == [0.8, 0.9, 0.95, 0.99]
    for row in rows[:3]:
        answered = top >= row["threshold"]
        assert (row["precision"], row["answered"]) == pytest.approx((right[answered].mean(), answered.mean()))
        assert right[top >= row["threshold"] - 0.01].mean() < row["wanted"] <= row["precision"]
    assert {row["threshold"] for row in metrics_of(-values, truth)["thresholds"]} == {None}


@pytest.mark.parametrize(
    ("speakers", "size"),
    [
        ([], "speakers unknown"),
        (["u00000", "u00001", "u00002", "u00003"], "speakers unknown"),
        (["ann", "sp0.9-ann", "bo", "sp1.1-bo"], "2 speakers"),
    ],
)
def test_the_table_says_when_speakers_are_unknown_and_marks_pretrained_systems(speakers, size):
    scores, trials = as_inputs(simulate([0, 1, 2, 3]), [0, 1, 2, 3], speakers)
    result = evaluate({"ours": {"t": scores}, "base": {"t": scores}}, {"t": trials}, "base")
    assert "†" not in format_results(result)
    printed = format_results(result | {"pretrained": ["ours"]})
    assert f"t: 4 trials, 4 languages, {size}\n" in printed
    assert ("times too low" in printed) == ("unknown" in size)
    assert [line[:6] for line in printed.splitlines() if "†" in line] == ["ours †", "† uses"]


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


def with_errors(truth, count):
    """Scores that take the first so many trials for the next language."""
    return as_inputs(np.eye(4)[(truth + (np.arange(len(truth)) < count)) % 4], truth)[0]


def test_each_set_is_compared_with_its_best_baseline():
    truth = np.arange(40) % 4
    errors = {"ours": (4, 4), "old": (8, 32), "new": (16, 20), "no baseline": (0, 0)}
    scores = {
        system: {"short": with_errors(truth, short), "long": with_errors(truth, long)}
        for system, (short, long) in errors.items()
    }
    trials = dict.fromkeys(["short", "long"], as_inputs(np.eye(4)[truth], truth)[1])
    result = evaluate(scores, trials, ["old", "new", "not run"])
    assert [about["baseline"] for about in result["sets"].values()] == ["old", "new"]
    assert (result["baseline"], result["baselines"]) == ("new", ["old", "new"])
    ratios = {
        system: [metrics.get("against_baseline", {}).get("ratio") for metrics in sets.values()]
        for system, sets in result["systems"].items()
    }
    assert ratios["ours"] == pytest.approx([0.5, 0.2]) and ratios["old"] == pytest.approx([None, 1.6])
    printed = format_results(result)
    assert printed.index("ratio to old") < printed.index("long:") < printed.index("ratio to new")


def test_the_papers_decisions_stand_beside_the_calibrated_ones():
    truth = np.arange(40) % 4
    scores = {system: {"t": with_errors(truth, 4)} for system in ("theirs", "ours")}
    trials = {"t": as_inputs(np.eye(4)[truth], truth)[1]}
    result = evaluate(scores, trials, None, papers_scores={"theirs": {"t": with_errors(truth, 12)}})
    own = result["systems"]["theirs"]["t"]["papers_rule"]
    assert (own["error"], own["confusions"]["l0"]) == (pytest.approx(0.3), {"l0": 7, "l1": 3})
    heading, theirs, ours = format_results(result).splitlines()[1:4]
    end = heading.index("rule") + len("rule")
    assert (theirs[:end].split()[-1], ours[:end].split()[-1]) == ("30.0", "-")
    rows = [{"label": system, "system": system} for system in scores]
    table = format_paper_tables([{"title": "T", "measure": "accuracy", "rows": rows}], result)
    assert table.replace(" ", "").splitlines()[-2:] == ["|theirs|90.0|70.0|", "|ours|90.0||"]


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
    assert [metrics[name] for name in ("cavg", "cavg_top", "min_cavg", "cprimary")] == [None] * 4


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
