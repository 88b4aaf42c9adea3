"""The review page and the report, in Chromium."""

import json

import numpy as np
from playwright.sync_api import expect
from support import films
from support.ffmpeg import ffmpeg
from support.reviews import HAIR, HAIR_SHOT, SHOT, on_screen, scan, serving, shown_level

from ofr_sdk import Restorer
from ofr_sdk.cli import main
from ofr_sdk.decisions import Decisions


def saved(output):
    return Decisions.load(output.with_name(f"{output.name}.ofr-decisions.json"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def judge(page, key):
    expect(page.locator("#repair")).to_be_visible()
    expect(page.locator("#crops")).not_to_have_class("waiting")
    press(page, key)
    expect(page.locator("#saved")).to_have_text("Saved")


def go_to(page, frame):
    expect(page.locator("main:visible")).to_be_visible()
    press(page, "2", "g")
    page.keyboard.type(f"{frame}\n")
    expect(page.locator("#stage canvas")).to_have_attribute("data-frame", str(frame))
    expect(page.locator("#frame")).not_to_be_focused()


def test_a_review_changes_exactly_what_was_decided(output, visit):
    (source, hairless), first = scan(), films.load(output)
    with serving(output) as (address, _):
        page = visit(address)
        go_to(page, 2 * SHOT)
        page.fill("#name", "conservation")
        press(page, "Enter")
        expect(page.locator("#shot-title")).to_have_text("Shot 4")
        press(page, "a")
        expect(page.locator("#approvals")).to_have_text("2 of 4 shots approved")

        page.get_by_label("Dirt").fill("0")
        expect(page.locator("#right-label")).to_have_text("Preview")
        expect(page.locator("#approvals")).to_have_text("1 of 4 shots approved")
        expect(page.locator("#approve")).to_be_disabled()

        page.click("#show-repairs")
        page.select_option("#only", "dirt")
        listed = page.request.get(f"{address}state").json()["version"]
        items = page.request.get(f"{address}repairs?only=dirt&count=40&version={listed}").json()
        rank, item = next(
            (rank, item)
            for rank, item in enumerate(items)
            if item["frame"]["index"] < SHOT and item["applied"] and min(item["box"][2:]) > 3
        )
        page.locator("#repair-list li").nth(rank).click()
        judge(page, "r")

        go_to(page, SHOT + 3)
        press(page, "r")
        for corner in (47, 0), (55, 0), (55, 33), (47, 33):
            page.mouse.click(*on_screen(page, *corner))
        press(page, "Enter")
        page.keyboard.type("a hair\n")
        expect(page.locator("#apply")).to_have_text("Apply to 3 shots")
        assert np.array_equal(films.load(output), first)
        press(page, "Control+Enter")
        expect(page.locator("#apply")).to_have_text("Up to date")
        expect(page.locator("#shot-list .tag")).to_have_text(["", "", "Approved", ""])
        press(page, "t", "t")
        assert shown_level(page, 50, 10) > 70  # the viewer has the new output

    second, decisions = films.load(output), saved(output)
    _, hair = decisions.regions
    assert (hair.frames, hair.polygon) == (range(10, 20), ((47, 0), (55, 0), (55, 33), (47, 33)))
    frame, (x, y, w, h) = item["frame"]["index"], item["box"]
    spot = np.s_[frame, y : y + h, x : x + w]
    assert np.array_equal(second[spot], source[spot])
    assert not np.array_equal(first[spot], source[spot])

    def hair_left(frames):
        return abs(frames[HAIR_SHOT, *HAIR].mean() - hairless[HAIR_SHOT, *HAIR].mean())

    assert hair_left(second) < 0.1 * hair_left(source) < hair_left(first)
    assert np.array_equal(second[3 * SHOT :], source[3 * SHOT :])
    assert not np.array_equal(first[3 * SHOT :], source[3 * SHOT :])

    decided, rim = np.zeros(first.shape, bool), 4  # a region's edge is feathered
    decided[3 * SHOT :] = True
    for region in decisions.regions:
        x, y, w, h = region.bounds
        decided[region.frames, max(y - rim, 0) : y + h + rim, max(x - rim, 0) : x + w + rim] = True
    assert np.array_equal(second[~decided], first[~decided])
    record = json.loads(output.with_name("out.mkv.ofr.json").read_text())
    assert record["decisions"] == decisions.to_dict()


def test_decisions_survive_a_second_tab_and_a_crash(output, visit):
    with serving(output) as (address, process):
        one, other = visit(address), visit(address)
        judge(one, "a")
        expect(other.locator("#repair-list .tag")).to_have_text(["Accepted"])
        press(other, "ArrowDown", "ArrowDown")
        judge(other, "a")
        judge(one, "r")
        expect(one.locator("#tally")).to_have_text("2 accepted, 1 rejected")
        press(one, "z", "z")
        expect(one.locator("#tally")).to_have_text("1 accepted, 0 rejected")
        expect(one.locator("#repair-list [aria-current] .place")).to_have_text("1")
        process.kill()
        expect(one.locator("#problem")).to_contain_text("The server has stopped")
    with serving(output) as (again, _):
        assert again.split("/")[3] != address.split("/")[3]
        rows = visit(again).locator("#repair-list li")
        expect(rows.filter(has_text="Accepted").locator(".place")).to_have_text(["3"])


def test_the_viewer_shows_single_pixels_and_steps_and_plays(output, visit):
    source, result = scan()[0].astype(int), films.load(output).astype(int)
    frame = 3
    y, x = map(int, np.unravel_index(np.argmax(result[frame] - source[frame]), source[0].shape))
    with serving(output) as (address, _):
        page = visit(address)
        go_to(page, frame - 1)
        press(page, "ArrowRight")
        expect(page.locator("#timecode")).to_have_text("00:00:00:03")
        page.mouse.move(*on_screen(page, x + 0.5, y + 0.5))
        page.mouse.wheel(0, -600)
        expect(page.locator("#zoom")).to_contain_text("%")
        expect(page.locator("#pointer")).to_have_text(f"{x}, {y}")
        levels = []
        for key in "ttdm":
            press(page, key)
            levels.append(shown_level(page, x, y))
        before, after = source[frame, y, x], result[frame, y, x]
        assert levels == [before, after, min(128 + 4 * (after - before), 255), before // 4 + 52]

        press(page, "w", "f")
        for wipe_at, level in (0, after), (96, before):
            page.mouse.click(*on_screen(page, wipe_at, 30))
            assert abs(shown_level(page, x, y) - level) < abs(after - before) / 4
        press(page, "Space")
        page.wait_for_function("() => document.querySelector('#frame').value == 0")  # it loops
        press(page, "Space", "ArrowDown", "Shift+ArrowRight", "ArrowRight", "c")
        expect(page.locator("#shot-list li")).to_have_count(5)
    assert saved(output).added_cuts == {21}


def test_names_and_notes_stay_text_and_the_report_matches_the_page(tmp_path, visit):
    name, markup = "<img src=x onerror=alert(1)> {{7}} & é.mkv", "</td><script>alert(2)</script>"
    plain, output = films.save(tmp_path / "plain.mkv", scan()[0][:SHOT]), tmp_path / "out.mkv"
    ffmpeg("-i", plain, "-c", "copy", "-metadata", f"title={markup}", tmp_path / name)
    Restorer(backend="cpu", threads=1).restore_file(tmp_path / name, output)
    with serving(output) as (address, _):
        page = visit(address)
        expect(page.locator("h1")).to_have_text(name)
        judge(page, "a")
        go_to(page, 4)
        press(page, "p")
        page.mouse.move(*on_screen(page, 10, 20))
        page.mouse.down()
        page.mouse.move(*on_screen(page, 40, 30))
        page.mouse.up()
        page.click("#this-frame")
        expect(page.locator("[name=last]")).to_have_value("4")
        page.keyboard.type(f"{markup}\n")
        expect(page.locator("#region-list")).to_contain_text(markup)
        page.click("#apply")
        expect(page.locator("#apply")).to_have_text("Up to date")
        page.fill("#name", markup)
        page.click("#approve")
        expect(page.locator("#approval")).to_have_text(f"Approved by {markup}")
        press(page, "1")
        expect(page.locator("#repair")).to_be_visible()
        listed = page.locator("#repair-list small").all_inner_texts()
    region = saved(output).regions[-1]
    assert (region.frames, region.box, region.note) == (range(4, 5), (10, 20, 30, 10), markup)

    assert main(["review", str(output), "--report", str(tmp_path / "alone/report.html")]) == 0
    report = visit((tmp_path / "alone/report.html").as_uri())
    assert report.inner_text("h1") == name
    for table in "#shots", "#decisions", "#record":
        assert markup in report.inner_text(table)
    frames = report.eval_on_selector_all("#repairs figure", "all => all.map(f => f.dataset.frame)")
    assert frames
    assert frames == [text.split()[1] for text in listed[:24]]
    cells = report.locator("#repairs figure").first.locator(".cell.own")
    assert cells.nth(0).screenshot() != cells.nth(1).screenshot()
