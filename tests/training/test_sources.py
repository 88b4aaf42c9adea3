import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.training import logged, panning, train_arguments, write_frames, write_video

from ofr_sdk.cli import main
from ofr_sdk.engine.manifest import Traits
from ofr_sdk.errors import MediaError
from ofr_sdk.training.data.clips import find_clips
from ofr_sdk.training.data.feeds import batches
from ofr_sdk.training.data.footage import Footage, training_clips
from ofr_sdk.training.data.inputs import Inputs, Sources
from ofr_sdk.training.data.loader import Loader
from ofr_sdk.training.data.sources import Pairs
from ofr_sdk.training.recipes.recipe import Batch, Data, load_recipe


def flat(levels, side=24):
    return [np.full((side, side, 3), level, np.uint8) for level in levels]


def test_reds_trains_on_its_sharp_training_frames_from_any_start(tmp_path):
    write_frames(tmp_path / "train" / "train_sharp" / "000", flat(range(10)))
    write_frames(tmp_path / "train" / "train_blur" / "000", flat(range(100, 110)))
    write_frames(tmp_path / "val" / "val_sharp" / "000", flat(range(200, 210)))
    scenes, rng = Footage(training_clips(tmp_path), Data()), np.random.default_rng(0)
    drawn = {tuple(np.rint(255 * scenes(rng, (3, 16, 16))[:, 0, 0, 0])) for _ in range(80)}
    assert drawn == {(t, t + 1, t + 2) for t in range(8)}


@pytest.mark.parametrize("preset", ["film", "rtn", "dart"])
@pytest.mark.parametrize("scenes", ["plain", "varied"])
def test_short_small_footage_fills_a_batch_under_every_preset(preset, scenes, footage):
    recipe = load_recipe("dart", [f"damage.preset={preset}", f"data.scenes={scenes}"])
    recipe, traits = replace(recipe, batch=Batch(4, 9, 80, 48)), Traits(3, (-1, 1), motion="graphs")
    source = Sources(recipe, Inputs(footage)).training
    (batch,) = batches(recipe, traits, source, 0, range(1), Loader(torch.device("cpu")))
    assert batch["frame"].shape == batch["target"].shape == (9, 4, 3, 80, 48)
    assert batch["frame"].dtype == batch["target"].dtype == torch.float32
    assert -1 <= batch["frame"].min() < 0 < batch["frame"].max() <= 1


def test_the_cache_notices_a_replaced_file(tmp_path):
    for level in (0, 255):
        write_video(tmp_path / "reel.mkv", flat([level] * 4))
        scenes = Footage(find_clips(tmp_path), Data("varied", 16))
        scene = scenes(np.random.default_rng(0), (2, 16, 16))
        assert np.median(scene) == pytest.approx(level / 255, abs=0.3)


def test_pairs_stay_aligned_and_find_their_own_masks(tmp_path):
    clean = panning(6)[..., 0] // 2
    damaged = clean + 9
    damaged[:, :, 40] = damaged[:, 30:38, 30:38] = 255
    found = [
        find_clips(write_frames(tmp_path / name, c)) for name, c in (("d", damaged), ("c", clean))
    ]
    for seed in range(4):
        clip = Pairs(*found, clean_share=0)(np.random.default_rng(seed), (3, 48, 48))
        assert clip.masks.sum((2, 3)).tolist() == [[64, 48]] * 3
        np.testing.assert_allclose(
            (clip.frames - clip.target)[~clip.masks.any(1)], 9 / 255, atol=1e-6
        )


@pytest.mark.parametrize(
    ("other", "message"), [(flat(range(3)), "3 frames"), (flat(range(4), 32), "32x32")]
)
def test_unequal_pairs_are_refused(tmp_path, other, message):
    found = [
        find_clips(write_frames(tmp_path / n, c)) for n, c in (("d", other), ("c", flat(range(4))))
    ]
    with pytest.raises(MediaError, match=message):
        Pairs(*found, clean_share=0)


def test_a_pack_fits_its_budget_and_trains_with_few_packages(tmp_path, capsys):
    for seed in range(3):
        write_video(tmp_path / "all" / f"{seed}.mkv", panning(40, seed=seed))
    write_frames(tmp_path / "all" / "stills", panning(30))
    pack = tmp_path / "pack"
    command = [
        "train",
        "dart",
        "--data",
        str(tmp_path / "all"),
        "--pack",
        str(pack),
        "--pack-mib",
        "0.25",
    ]
    assert main(command) == 0
    assert sum(-(-path.stat().st_size // 4096) * 4096 for path in pack.rglob("*")) <= 0.25 * 2**20
    clips = sorted(find_clips(pack), key=len)
    assert len(clips[0]) == len(clips[-4]) == 1 and len(clips[-3]) >= 12
    packed = np.stack(list(clips[-1].frames())).astype(int)
    errors = [np.abs(packed - panning(40, seed=seed)[: len(packed)]).mean() for seed in range(3)]
    assert len(packed) == len(clips[-1]) and min(errors) < 3
    assert main(command) == 1 and "exists" in capsys.readouterr().err
    absent = [
        "av",
        "onnx",
        "onnxruntime",
        "onnxscript",
        "PIL",
        "tensorboard",
        "timm",
        "tqdm",
        "scipy",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); "
    script += "from ofr_sdk.cli import main; sys.exit(main())"
    subprocess.run(
        [sys.executable, "-c", script, *train_arguments("dart", pack, tmp_path / "run")], check=True
    )
    assert list(logged(tmp_path / "run", "loss/pixel")) == [1, 2, 3]


@pytest.mark.parametrize(("recipe", "least", "most"), [("dart", 0, 0.004), ("dart-paper", 0.03, 1)])
def test_only_the_paper_size_must_remove_the_flicker_of_pairs(recipe, least, most, tmp_path):
    clean = panning(3)[..., 0] // 2
    damaged = (clean * np.reshape([0.7, 1.0, 1.3], (3, 1, 1))).round().astype(np.uint8)
    inputs = Inputs(write_frames(tmp_path / "c", clean), write_frames(tmp_path / "d", damaged))
    source = Sources(load_recipe(recipe, ["damage.clean_share=0"]), inputs).training
    clip = source(np.random.default_rng(0), (3, 64, 64))
    assert least < np.abs(clip.frames - clip.target).mean() < most


def test_lively_scenes_prefer_motion_that_the_flow_cannot_follow(tmp_path):
    noise = (
        np.random.default_rng(0).integers(0, 256, (8, 12, 12), np.uint8).repeat(8, 1).repeat(8, 2)
    )
    write_frames(tmp_path / "boiling", noise)
    for name in "abc":
        write_frames(tmp_path / name, [noise[0]] * 8)

    def boiling(lively):
        scenes = Footage(find_clips(tmp_path), Data("varied", lively=lively))
        drawn = (scenes(np.random.default_rng(seed), (3, 64, 64)) for seed in range(30))
        return np.mean([np.abs(np.diff(scene, axis=0)).mean() > 0.02 for scene in drawn])

    assert boiling(1) > boiling(0) + 0.3
