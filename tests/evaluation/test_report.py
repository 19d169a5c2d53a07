import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from asmlid.local.evaluation.results import Trials, evaluate
from asmlid.local.evaluation.scores import Scores
from asmlid.local.report.html import write_report
from asmlid.local.report.players import linked_audio
from asmlid.local.report.plots import duration_figure
from asmlid.local.report.segmentation import ctm_lines, textgrid
from asmlid.local.report.spectrogram import draw_units
from asmlid.utils.errors import ConfigError
from asmlid.utils.sets.units import TimedUnit


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def odd(name):
    return f'_{name}/"><x-tag x-attribute=$\\frac$>{{{{7*7}}}}&amp;語'


def test_ids_and_labels_stay_text(tmp_path):
    languages, ids = [odd("en"), odd("fr")], [odd(f"utt{index}") for index in range(4)]
    labels = dict(zip(ids, [f"{languages[0]}.{odd('dialect')}", *languages, languages[1]], strict=True))
    name, system, baseline = "../" + odd("set"), odd("system"), odd("baseline")
    trials = {
        name: Trials(labels, dict.fromkeys(ids[:3], odd("speaker")), sources=dict.fromkeys(ids, odd("path")))
    }
    values = np.array([[0, 1], [0, 5], [0, 0], [0, 1.0]])
    scores = {key: {name: Scores(ids, languages, values)} for key in (system, baseline)}
    rows = [{"label": odd("row"), "system": system, "published": {name: 13.9}}]
    result = evaluate(scores, trials, [baseline, system], papers_scores={system: scores[system]}) | {
        "command": odd("command"),
        "versions": {odd("program"): odd("version")},
        "configuration": {odd("table"): {"nested": {odd("key"): "<x-tag>"}}},
        "stage_seconds": {odd("stage"): 0.0},
        "notes": [odd("note")],
        "markers": {system: {languages[0]: [odd("marker")]}},
        "tables": [{"title": odd("title"), "measure": "error", "published_on": odd("corpus"), "rows": rows}],
        "pretrained": [system],
    }
    write_report(tmp_path, result, scores, trials)

    page = Page(tmp_path / "report.html")
    assert not [tag for tag, attributes in page.tags if tag == "x-tag" or "x-attribute" in attributes]
    shown = (
        "en dialect set baseline path command version table key stage note marker title corpus row speaker"
    )
    assert [word for word in shown.split() if odd(word) not in page.text] == []
    assert f"{system} †" in page.text and "by papers' rule" in page.text
    assert page.text.index(ids[1]) < page.text.index(ids[0])
    assert ids[3] not in page.text
    assert re.search(re.escape(odd("speaker")) + r"33\s+100.0%", page.text)
    links = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    anchors = {f"#{attributes.get('id')}" for _, attributes in page.tags}
    assert all(link.startswith("data:image/png") or link in anchors for link in links)
    assert sorted(path.suffix for path in (tmp_path / "plots").iterdir()) == [".pdf"] * 5 + [".png"] * 5


def by_length(sets):
    """One system that is wrong on exactly the trials under 5 seconds."""
    scores, trials = {}, {}
    for name, seconds in sets.items():
        ids = [f"u{index:03}" for index in range(len(seconds))]
        trials[name] = Trials(dict.fromkeys(ids, "en"), seconds=dict(zip(ids, seconds, strict=True)))
        scores[name] = Scores(ids, ["en", "fr"], np.eye(2)[(np.array(seconds) < 5) * 1])
    return scores, trials


def test_error_against_duration():
    scores, trials = by_length({"long": [30] * 9, "short": [3] * 9, "mixed": [2] * 40 + [8] * 40})
    matched = {name: {"a": trials[name].match(scores[name], name)} for name in trials}
    lines = [axes.lines[0].get_xydata().tolist() for axes in duration_figure(matched, trials, ["a"]).axes]
    assert np.array(lines) == pytest.approx(np.array([[[3, 100], [30, 0]], [[2, 100], [8, 0]]]))


def test_a_bare_result_with_an_open_set_embedded_audio_and_a_system_that_lacks_a_set(tmp_path):
    scores, trials = by_length({"long": [30], "short": [3]})
    trials["short"].labels["u000"] = "tr"
    systems = {"main": scores, "part": {"short": scores["short"]}}
    audio = {("short", "u000"): (np.repeat([0, -0.01, 0], [4000, 40000, 4000]), 8000)}
    result = evaluate(systems, trials, "part", open_set=True)
    write_report(tmp_path, result, systems, trials, lambda *trial: audio[trial])

    page = Page(tmp_path / "report.html")
    expected = [
        "No trial was taken",
        "Speakers are unknown",
        "Out of set: tr.",
        "unknown accepted",
        "not reached",
    ]
    assert [text for text in expected if text not in page.text] == []
    (address,) = [attributes["src"] for tag, attributes in page.tags if tag == "audio"]
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(address.split(",")[1])))
    assert (len(samples), rate, samples.max()) == pytest.approx((40000, 8000, -0.7), abs=1e-3)
    assert (tmp_path / "plots/duration.pdf").read_bytes().startswith(b"%PDF")


def test_players_point_at_what_a_browser_can_play(tmp_path):
    kinds = {"a #1.wav": ("WAV", "ULAW"), "gsm.wav": ("WAV", "GSM610"), "sphere.wav": ("NIST", "PCM_16")}
    for name, (container, codec) in (kinds | {"a.sph": ("NIST", "PCM_16")}).items():
        soundfile.write(tmp_path / name, np.zeros(800), 8000, codec, format=container)
    sources = {name: str(tmp_path / name) for name in [*kinds, "a.sph", "lost.wav"]}
    sources |= {"segment": sources["a #1.wav"], "pipe": f"cat {tmp_path}/gsm.wav |"}
    trials = Trials({}, seconds={"segment": 2.5}, sources=sources, starts={"segment": 60})
    address = f"{tmp_path.as_uri()}/a%20%231.wav"
    found = {key: link for key in [*sources, "no source"] if (link := linked_audio(trials, key))}
    assert found == {"a #1.wav": address, "segment": f"{address}#t=60.00,62.50"}


UNITS = [TimedUnit("ʃ", 0.1, 0.1 + 0.2), TimedUnit('a"ɪ', 0.3, 0.5), TimedUnit("$\\x$", 0.7, 1.02)]


def test_ctm():
    assert ctm_lines("my call", UNITS[:2]) == 'my_call 1 0.100 0.200 ʃ\nmy_call 1 0.300 0.200 a"ɪ\n'


def test_textgrid_covers_the_recording_exactly():
    grid = textgrid(UNITS, 1.0)
    found = re.findall(r'xmin = (\S+)\s+xmax = (\S+)\s+text = "(.*)"', grid)
    expected = [(0, 0.1, ""), (0.1, 0.3, "ʃ"), (0.3, 0.5, 'a""ɪ'), (0.5, 0.7, ""), (0.7, 1, "$\\x$")]
    assert [(float(start), float(end), text) for start, end, text in found] == expected
    assert "intervals: size = 5" in grid
    assert "intervals: size = 1" in textgrid([], 0)


def test_spectrogram_shows_the_chosen_stretch(tmp_path):
    samples = np.append(np.zeros(8000), np.random.default_rng(0).normal(0, 0.1, 8000))
    draw_units(samples, 8000, UNITS, tmp_path / "silence.png", end=1)
    draw_units(samples, 8000, UNITS, tmp_path / "noise.png", start=1)
    assert (
        imread(tmp_path / "noise.png")[..., 0].mean() < 0.8 < imread(tmp_path / "silence.png")[..., 0].mean()
    )


@pytest.mark.parametrize(
    ("name", "start", "end", "message"),
    [("a.png", 80, None, "nothing to draw"), ("a.png", 0, 70, "at most 60"), ("a.txt", 0, 1, "must end in")],
)
def test_spectrogram_refuses(tmp_path, name, start, end, message):
    with pytest.raises(ConfigError, match=message):
        draw_units(np.zeros(70 * 8000), 8000, [], tmp_path / name, start, end)
