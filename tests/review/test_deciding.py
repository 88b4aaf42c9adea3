"""Edits, approvals, undoing and applying, as the page asks for them."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import films

from ofr_sdk.decisions import Decisions, Shot

BOX = {"frames": [12, 14], "action": "protect", "box": [4, 4, 9, 9]}


def set_shot(client, first, stop=None, **values):
    return client.post("shot", {"frames": [first, stop or first + 10], "values": values})


def test_a_changed_shot_loses_its_approval_and_undoing_brings_it_back(review, output):
    client = review(output)
    for first in 0, 10, 20:
        set_shot(client, first, approved_by="A")
    client.post("repairs/0", {"accepted": True})
    assert client.shots("approved_by") == ["A", "A", "A", None]
    undo = client.post("region", {"new": BOX}).json["undo"]
    assert client.shots("changed") == [False, True, False, False]
    assert Decisions.load(client.session.ledger.path).approved_by(10) is None
    assert set_shot(client, 10, approved_by="B").status_code == 409
    client.post("undo", undo)
    assert client.shots("approved_by") == ["A", "A", "A", None]


def test_a_file_typed_by_hand_is_followed_and_kept(review, output, tmp_path):
    path = tmp_path / "typed.json"
    whole = {"frames": [0, None], "approved_by": "A", "note": "all seen"}
    path.write_text(json.dumps({"format_version": 1, "shots": [whole]}))
    client = review(output, decisions=path)
    set_shot(client, 10, dirt=0.5)
    assert client.shots("approved_by") == ["A", None, "A", "A"]
    assert client.shots("settings") == [{}, {"dirt": 0.5}, {}, {}]
    assert "all seen" in [shot.note for shot in Decisions.load(path).shots_in(range(10, 20))]

    path.write_text('{"format_version": 1, "shots": [{"frames": [0, 9], "dirt": 7}]}')
    assert "typed.json" in client.state()["decisions"]["problem"]
    assert set_shot(client, 0, dirt=0).status_code == client.post("apply").status_code == 400
    assert '"dirt": 7' in path.read_text()


def test_an_approval_does_not_outlive_a_change_typed_beside_it(review, output):
    client = review(output)
    shots = Shot((0, 20), approved_by="A"), Shot((0, 10), dirt=0)
    Decisions(shots=shots).save(client.session.ledger.path)
    assert client.apply()["phase"] == "done"
    assert client.shots("approved_by") == [None, "A", None, None]
    assert not client.state()["decisions"]["unapplied"]


def test_agreeing_with_an_applied_rejection_keeps_it(review, output):
    def listed():
        return client.get("repairs", count=99).json

    client = review(output)
    rank, item = next((rank, item) for rank, item in enumerate(listed()) if item["applied"])
    client.post(f"repairs/{rank}", {"accepted": False})
    client.apply()
    rank = listed().index(item | {"applied": False, "verdict": "rejected"})
    assert client.post(f"repairs/{rank}", {"accepted": True}).json == {"undo": {}}
    client.post(f"repairs/{rank}", {"accepted": False})
    assert listed()[rank]["verdict"] == "marked" and not client.session.decisions()


def test_a_polygon_decides_the_repairs_within_it(review, output):
    client, around = review(output), [[-200, -1], [300, -1], [48, 300]]
    client.post("region", {"new": {"frames": [0, 10], "action": "protect", "polygon": around}})
    verdicts = {
        (i["frame"]["index"] < 10, i["verdict"]) for i in client.get("repairs", count=99).json
    }
    assert verdicts == {(True, "rejected"), (False, None)}


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda made: made["engine"].update(backend="tensorrt-rtx"), "tensorrt-rtx back end"),
        (lambda made: made.update(matte_signature="other"), "matte"),
        (lambda made: made["settings"].update(lut_sha256="other"), "LUT"),
    ],
)
def test_applying_asks_first_if_every_frame_would_change(review, output, monkeypatch, edit, reason):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    path = output.with_name("out.mkv.ofr.json")
    edit(made := json.loads(path.read_text()))
    path.write_text(json.dumps(made))
    assert reason in review(output).post("apply").json["reason_to_redo"]


def test_cuts_split_and_join_shots(review, output):
    client = review(output)
    for frame, wanted in (5, True), (20, False), (30, False), (30, True):
        client.post("cut", {"frame": frame, "wanted": wanted})
    assert [first["index"] for first in client.shots("first")] == [0, 5, 10, 30]
    assert client.session.decisions() == Decisions({5}, {20})
    assert set_shot(client, 10, dirt=0).status_code == 409  # as a stale tab would ask


def test_any_run_of_edits_can_be_undone(review, output):
    client, rng, steps = review(output), np.random.default_rng(0), []
    for _ in range(60):
        shot = rng.choice(client.state()["decisions"]["shots"])
        ends, before = (shot["first"]["index"], shot["last"]["index"] + 1), client.state()
        match rng.integers(5):
            case 0:
                answer = set_shot(client, *ends, dirt=[None, 0, 0.5][rng.integers(3)])
            case 1:
                answer = set_shot(client, *ends, approved_by=[None, "A", "B"][rng.integers(3)])
            case 2:
                cut = {"frame": 5 * int(rng.integers(1, 8)), "wanted": rng.random() < 0.5}
                answer = client.post("cut", cut)
            case _:
                answer = client.post(f"repairs/{rng.integers(4)}", {"accepted": rng.random() < 0.5})
        assert answer.status_code in (200, 409)
        steps += [(answer.json["undo"], before["decisions"])] if answer.json else []
    for undo, before in reversed(steps):
        assert client.post("undo", undo).status_code == 200
        assert client.state()["decisions"] == before
    assert client.session.decisions() == Decisions()


def test_an_undo_never_takes_back_what_another_tab_did(review, output):
    client = review(output)
    undo = set_shot(client, 0, dirt=0.5).json["undo"]
    set_shot(client, 0, dirt=0.25)
    assert client.post("undo", undo).status_code == 409
    assert client.shots("settings")[0] == {"dirt": 0.25}


def test_two_servers_lose_none_of_each_others_edits(review, output):
    def draw(client, y):
        for x in range(15):
            assert client.post("region", {"new": BOX | {"box": [x, y, 5, 5]}}).status_code == 200

    clients = review(output), review(output)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(draw, clients, (0, 9)))
    assert len(clients[0].session.decisions().regions) == 30


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("shot", {"frames": [0, 10], "values": {"dirt": 2}}),
        ("shot", {"frames": [0, 10], "values": {"dust": 1}}),
        ("shot", {"frames": "all"}),
        ("cut", {"frame": 0, "wanted": False}),
        ("cut", {"frame": 400, "wanted": True}),
        ("region", {"new": BOX | {"box": [500, 0, 5, 5]}}),
        ("region", {"new": BOX | {"action": "erase"}}),
        ("undo", {"shots": {"drop": [7], "restore": []}}),
        ("undo", {"added_cuts": {"drop": [], "restore": [[0, {}]]}}),
    ],
)
def test_a_bad_edit_gets_one_line_and_saves_nothing(review, output, path, body):
    client = review(output)
    answer = client.post(path, body)
    assert (answer.status_code, answer.mimetype, answer.text.count("\n")) == (400, "text/plain", 0)
    assert not client.session.ledger.path.exists()


def test_a_verdict_on_an_outdated_list_is_refused(review, output):
    assert review(output).post("repairs/0", {"accepted": False}, version="old").status_code == 409


def test_stopping_leaves_the_output_as_it_was(review, output, monkeypatch):
    client, before = review(output), output.read_bytes()
    set_shot(client, 10, dirt=0)
    applier = client.session.applier
    report = applier._progress
    with monkeypatch.context() as patch:
        patch.setattr(applier, "_progress", lambda *told: (report(*told), client.post("stop")))
        assert client.apply()["phase"] == "stopped"
    assert output.read_bytes() == before
    assert client.apply()["phase"] == "done"
    assert output.read_bytes() != before


def test_a_preview_shows_the_change_and_writes_nothing(review, output):
    client, before = review(output), output.read_bytes()
    set_shot(client, 20, dirt=0)
    scanned, now = (client.get(f"frames/24/{view}").data for view in ("before", "after"))
    assert client.get("frames/24/after", preview="true").data == scanned != now
    assert np.array_equal(client.session.preview(4)[..., 0], films.load(output)[4])
    assert output.read_bytes() == before
