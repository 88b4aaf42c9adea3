"""The decisions file: what it means, and what a person is told about a mistake in it."""

import json
import pickle
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ofr_sdk import SettingError
from ofr_sdk.decisions import END, Decisions, Region, Shot, changed_frames, text

EXAMPLE = """{
  "format_version": 1,
  "cuts": {"add": [57], "remove": [300]},
  "shots": [{"frames": [120, 180], "scratch": 0, "approved_by": "Zoë"}],
  "regions": [
    {"frames": [10, 14], "action": "protect", "box": [200, 80, 64, 48], "note": "a bird"},
    {"frames": [0, 480], "action": "repair", "polygon": [[294, 0], [306, 0], [346, 86], [334, 86]]}
  ]
}"""
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_example_means_what_it_says(tmp_path, encoding):
    (tmp_path / "d.json").write_text(EXAMPLE, encoding, newline="\r\n")
    decisions = Decisions.load(tmp_path / "d.json")
    assert [decisions.settings_at(n) for n in (119, 179, 180)] == [{}, {"scratch": 0}, {}]
    assert (decisions.approved_by(120), decisions.approved_by(180)) == ("Zoë", None)
    assert [r.action for r in decisions.regions_at(13)] == ["protect", "repair"]
    assert [r.bounds for r in decisions.regions_at(14)] == [(294, 0, 53, 87)]
    assert decisions.is_cut(57, False) and decisions.is_cut(9, True)
    assert not decisions.is_cut(300, True)
    assert decisions.to_dict() == json.loads(EXAMPLE)
    assert pickle.loads(pickle.dumps(decisions)) == decisions
    decisions.save(tmp_path / "again.json")
    assert Decisions.load(tmp_path / "again.json") == decisions


def test_a_later_entry_wins_for_the_settings_that_it_gives():
    shots = Shot((0, None), dirt=0.5, area="1, 2, 30, 40"), Shot((5, 6), dirt=0)
    decisions = Decisions(shots=shots)
    assert decisions.settings_at(5) == {"dirt": 0, "area": (1, 2, 30, 40)}
    assert decisions.settings_at(10**7)["dirt"] == 0.5
    assert decisions.to_dict()["shots"][0]["frames"] == [0, None]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"scratch"', '"scrach"', 'line 4: shots[0]: unknown key "scrach"; did you mean "scratch"'),
        ('"scratch": 0', '"scratch": 50', "line 4: shots[0].scratch: expected a number from 0 to"),
        ('"scratch": 0', '"scratch": NaN', "expected a number from 0 to 1, found NaN"),
        ('"scratch": 0', '"scratch": true', "expected a number from 0 to 1, found true"),
        ('"scratch": 0', '"scratch": .5', "a digit before its point"),
        (
            '"scratch": 0',
            '"scratch": 0, "scratch": 1',
            'line 4: shots[0]: "scratch" is given twice',
        ),
        ("[10, 14]", "[10, 10]", "line 6: regions[0].frames: [10, 10] holds no frame"),
        ("[10, 14]", '"10:14"', "line 6: regions[0].frames: expected [first, stop]"),
        ("[10, 14]", f"[10, {'9' * 5000}]", "line 6: regions[0].frames: expected [first, stop]"),
        ("[346, 86]", "[346]", "line 7: regions[1].polygon[2]: expected a corner"),
        ("[346, 86], [334, 86]", "[9, 0]", "not all on one line"),
        ("64, 48", "0, 48", "line 6: regions[0].box: expected a width and a height"),
        ('"box": [200, 80, 64, 48], ', "", 'line 6: regions[0]: a region needs either a "box"'),
        ('"repair"', '"Repair"', 'line 7: regions[1].action: unknown action "Repair"; did you'),
        ("[57]", "[57, 5.5]", "line 3: cuts.add[1]: expected a frame number"),
        ("[57]", "[300]", "line 3: cuts: the cut at frame 300 is both added and removed"),
        ('"regions"', '"region"', 'line 5: unknown key "region"; did you mean "regions"'),
        ('"scratch": 0', '"scratch": 0,5', "a point, not a comma"),
        ('"scratch": 0', '"scratch": 50%', "a number from 0 to 1"),
        ("[10, 14]", "[010, 014]", "no zeros in front"),
        ("[10, 14]", "10-14", "[first, stop]"),
        ("a bird", "C:\\scans", "must be typed twice"),
        ('"a bird"}', '"a bird}', "line 6, column 90: not valid JSON: a text's closing quote"),
        ('"protect"', "protect", "a word needs double quotes"),
        (": 1,", ":\u00a01,", "no-break space"),
        ("[57]", "[57,]", "the last item takes no comma"),
        ("[57],", "[57], // new", "line 3, column 25: not valid JSON: JSON has no comments"),
        ('"a bird"', "\u201ca bird\u201d", "plain double"),
        ('"a bird"', '"\\ud800"', "line 6: regions[0].note"),
        (": 1,", ': 2, "layers": [],', "line 2: format_version: this release reads version 1, not"),
        ('"format_version": 1,', "", '"format_version" is missing'),
        ("]\n}", "]\n", "ends before"),
        (EXAMPLE, "", "empty"),
        (EXAMPLE, "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_told_with_its_place_and_cause(tmp_path, right, wrong, message):
    (tmp_path / "d.json").write_text(EXAMPLE.replace(right, wrong), "utf-8")
    with pytest.raises(SettingError) as raised:
        Decisions.load(tmp_path / "d.json")
    assert str(raised.value).startswith(str(tmp_path / "d.json"))
    assert message in str(raised.value)


def test_a_file_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    with pytest.raises(SettingError, match="No such file"):
        Decisions.load(tmp_path / "d.json")
    (tmp_path / "d.json").write_text(EXAMPLE, "cp1252")
    with pytest.raises(SettingError, match="line 4: not UTF-8"):
        Decisions.load(tmp_path / "d.json")
    monkeypatch.setattr(text, "LARGEST_FILE", 100)
    with pytest.raises(SettingError, match="at most"):
        Decisions.load(tmp_path / "d.json")


def test_entries_that_miss_the_film_are_refused():
    decisions = Decisions.load(json.loads(EXAMPLE))
    decisions.check_fit((90, 300), 301)
    with pytest.raises(SettingError, match="cuts: frame 300 lies after the film's last frame, 299"):
        decisions.check_fit((90, 300), 300)
    with pytest.raises(SettingError, match=r"regions\[1\]: it lies wholly outside the 294x90"):
        decisions.check_fit((90, 294))


def test_a_mangled_file_is_read_or_refused_in_one_line(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "d.json", 0
    pieces = [*'{}[],:"\\-.e09 \n\0', "null", "true", "1e999", "[]", "{}", '"area":', '"note":1,']
    for _ in range(1500):
        mangled = EXAMPLE
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(mangled))
            mangled = mangled[:at] + rng.choice(pieces) + mangled[at + rng.randint(0, 3) :]
        path.write_text(mangled, "utf-8")
        try:
            decisions = Decisions.load(path)
        except SettingError as error:
            assert str(error).startswith(str(path)) and len(str(error).splitlines()) == 1
            refused += 1
        else:
            assert Decisions.load(decisions.to_dict()) == decisions
    assert 1000 < refused < 1490


def test_any_value_in_any_place_is_read_or_refused(tmp_path):
    def variants(value):
        yield from (None, True, -1, 0.5, 1e300, "x", "1,2,3", [], {}, [[1, 2]], [None, None], [{}])
        keys = (
            value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
        )
        for key in keys:
            for variant in variants(value[key]):
                copy = value.copy()
                copy[key] = variant
                yield copy

    example = json.loads(EXAMPLE)
    example["shots"][0]["area"] = [0, 0, 8, 8]
    for variant in variants(example):
        (tmp_path / "d.json").write_text(json.dumps(variant, indent=1))
        try:
            decisions = Decisions.load(tmp_path / "d.json")
        except SettingError as error:
            assert ", line " in str(error)
        else:
            assert Decisions.load(decisions.to_dict()) == decisions


spans = st.builds(lambda a, n: (a, a + n), st.integers(0, 40), st.integers(1, 20))
strengths = st.sampled_from([None, 0, 1])
shots = st.builds(Shot, spans, dirt=strengths, grain=strengths)
boxes = st.sampled_from([(0, 0, 4, 4), (1, 1, 4, 4)])
regions = st.builds(Region, spans, st.sampled_from(["protect", "repair", "accept"]), boxes)
sets = st.builds(
    Decisions, shots=st.lists(shots, max_size=4), regions=st.lists(regions, max_size=6)
)


@quick
@given(sets, spans)
def test_the_index_finds_what_a_search_of_every_region_finds(decisions, span):
    touching = [r for r in decisions.regions if set(r.frames) & set(range(*span))]
    assert decisions.regions_in(range(*span)) == touching
    assert decisions.regions_in(range(END)) == list(decisions.regions)


@quick
@given(sets, sets)
def test_changed_frames_are_exactly_those_told_something_else(old, new):
    def told(decisions, frame):
        shapes = {(r.action, r.box) for r in decisions.regions_at(frame) if r.action != "accept"}
        return decisions.settings_at(frame), shapes

    changed = [frame for span in changed_frames(old, new) for frame in span]
    assert changed == [frame for frame in range(61) if told(old, frame) != told(new, frame)]


def test_approvals_and_notes_change_nothing_and_a_cut_changes_both_sides():
    old = Decisions.load(json.loads(EXAMPLE))
    noted = [replace(region, note="seen") for region in old.regions]
    new = replace(old, shots=(*old.shots, Shot((0, 57), approved_by="A")), regions=noted)
    assert changed_frames(old, new) == []
    assert changed_frames(old, replace(new, added_cuts=[])) == [range(56, 58)]
