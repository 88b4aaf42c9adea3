"""Random runs of restores, ranges, overwrites, kills, damage and second copies of a command."""

import random
from contextlib import suppress
from functools import partial

import pytest
from support import films
from support.mishaps import KILLED, pictures_in, recorded_frames, run_until, scan, zero

from ofr_sdk import MediaError
from ofr_sdk.jobs import rendering

STEPS = 25


class Archive:
    """A folder that several reels are restored into. Restoration is off, so frames are known."""

    def __init__(self, root, seed):
        self.random, self.root, self.out = random.Random(seed), root, root / "out"
        self.copy = films.copier(1).restore_file
        self.sources = [
            scan(root / "reel", 86400, 7),
            scan(root / "rescan", 86400, 7, seed=1),
            scan(root / "shorter", 86400, 4, seed=2),
            scan(root / "next", 172800, 5),
            scan(root / "overlapping", 86405, 4, seed=3),
        ]
        self.originals = [pictures_in(source) for source in self.sources]
        self.strays = pictures_in(scan(self.out, 1921, 1, name="s_{}.png")) if seed % 2 else {}
        self.doomed = set()  # by a whole film that was told to overwrite a longer one

    def step(self):
        choose, chance = self.random.choice, self.random.random
        source = choose(self.sources)
        frames = choose([(0, None), (0, None), (2, 4), (0, 3), (3, None)])
        output = self.out / choose(["", "", "s_%07d.png"])
        options = {"frames": frames, "overwrite": chance() < 0.7, "masks": chance() < 0.15}
        command = partial(self.copy, source, output, **options)
        new = dict(list(pictures_in(source).items())[slice(*frames)])
        before = pictures_in(self.out)
        if options["overwrite"] and frames == (0, None) and "s_0086400.png" in new:
            self.doomed |= {f"s_00864{n:02}.png" for n in range(7)} - new.keys()
        finished = False
        if chance() < 0.5:
            killed = run_until(self.random.randrange(30), command) == KILLED
            self.check(before, new, options["overwrite"])
            if killed and chance() < 0.5:
                self.damage()
            if killed and chance() < 0.7:
                finished = self.attempt(command)
                assert finished or not self.began, "the same command must finish what it began"
        else:
            finished = self.attempt(command, second=chance() < 0.4)
            assert finished or pictures_in(self.out) == before
        self.check(before, new, options["overwrite"])
        assert not finished or new.items() <= pictures_in(self.out).items()
        if not any(self.out.glob("*.ofr-unfinished")):
            self.doomed = set()
        return finished

    def attempt(self, command, second=False):
        self.began = False

        def progress(done, total):
            self.began = True
            if second and done == 1:
                with pytest.raises(MediaError, match="another job"):
                    command()

        with suppress(MediaError):
            return bool(command(progress=progress))
        return False

    def damage(self):
        saved = sorted(p for p in self.root.rglob("*.ofr-work/**/*") if p.is_file())
        for path in self.random.sample(saved, min(2, len(saved))):
            self.random.choice([zero, lambda p: p.write_text("{}"), lambda p: p.unlink()])(path)

    def check(self, before, new, overwrite):
        now = pictures_in(self.out)
        for name, picture in before.items():
            if name in now:
                assert now[name] in (picture, new.get(name) if overwrite else None)
            else:
                assert name in self.doomed, f"{name} is lost"
        assert all(now[name] == new[name] for name in now.keys() - before.keys())
        if not any(self.out.glob("*.ofr-unfinished")):
            assert recorded_frames(self.out) == sorted(now.keys() - self.strays.keys())
        assert [pictures_in(source) for source in self.sources] == self.originals


@pytest.mark.parametrize("seed", range(6))
def test_no_finished_frame_is_lost_and_every_record_is_true(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(rendering, "COPY_PART", 2)
    archive = Archive(tmp_path, seed)
    assert sum(archive.step() for _ in range(STEPS)) >= 3
