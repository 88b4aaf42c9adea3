import math
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from support.reference import write_checkpoint
from support.training import differing, logged, random_vgg, run_training, tiny

from ofr_sdk.errors import SettingError
from ofr_sdk.training import checkpoint
from ofr_sdk.training.data.feeds import check_shapes
from ofr_sdk.training.data.inputs import Inputs
from ofr_sdk.training.loop.phases import plan
from ofr_sdk.training.loop.start import starting_network
from ofr_sdk.training.networks.recurrent.dart import Dart, DartConfig
from ofr_sdk.training.recipes.recipe import load_recipe, shipped_recipes

PAPER = [name for name in shipped_recipes() if name.endswith("paper")]
COMPACT = [name for name in shipped_recipes() if name not in (*PAPER, "judge")]


def few_steps(name):
    anchor = load_recipe(name).anchor
    phases = [key for key in ("strength_steps", "guided_steps") if getattr(anchor, key)]
    return [f"anchor.{key}={1 if name in PAPER else 2}" for key in phases]


def check_run(name, folder):
    """Every term that the recipe weighs was computed and is finite, and the model loads."""
    recipe = load_recipe(name)
    terms = ("masks", "gate", "ratr") if recipe.anchor.variant == "none" else ()
    terms = [term for term in (*terms, "perceptual", "adversarial") if getattr(recipe.loss, term)]
    for term in ("pixel", *terms):
        values = list(logged(folder, f"loss/{term}").values())
        assert len(values) >= 2 and all(map(math.isfinite, values)) and all(values)
    network = checkpoint.load(folder / "model.safetensors")
    assert (network.corrector is None) == (recipe.anchor.variant == "none")
    return network


@pytest.mark.parametrize("name", COMPACT)
def test_each_compact_recipe_takes_steps(name, footage, restorer, tmp_path):
    after = run_training(name, footage, tmp_path, "--from", restorer, changes=few_steps(name))
    assert check_run(name, tmp_path).model == load_recipe(name).model
    changed = {key.split(".")[0] for key in differing(after, load_file(restorer))}
    anchor = load_recipe(name).anchor
    assert ("head" in changed) == (anchor.variant == "none" or anchor.guided_steps > 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPER)
def test_each_paper_recipe_takes_steps(name, footage, raft, tmp_path):
    random_vgg(tmp_path / "vgg.safetensors")
    source = "rtn-paper" if name.startswith("anchor") else name
    start = starting_network(
        load_recipe(source, tiny(source)), Inputs(footage, flow_checkpoint=raft)
    )
    checkpoint.save(start, tmp_path / "start.safetensors", {})
    options = (
        "--from",
        tmp_path / "start.safetensors",
        "--vgg-weights",
        tmp_path / "vgg.safetensors",
    )
    changes = ["steps=2", "anchor.network.width=4", "anchor.guided_rate=1e-4", *few_steps(name)]
    after = run_training(name, footage, tmp_path / "run", *options, changes=changes)
    check_run(name, tmp_path / "run")
    changed = {key.split(".")[0] for key in differing(after, start.state_dict())}
    assert "raft" not in changed
    assert ({"head", "forward_pass", "backward_pass"} <= changed) == ("correct" not in name)


@pytest.mark.parametrize(
    "name", [n for n in shipped_recipes() if not n.startswith(("anchor", "judge"))]
)
def test_each_recipe_builds_its_network_at_full_size(name, raft):
    recipe = load_recipe(name, ["start=''"])
    network = starting_network(
        recipe, Inputs(raft, flow_checkpoint=raft if name in PAPER else None)
    )
    check_shapes(recipe, network.traits)
    assert (network.model, network.size) == (recipe.model, recipe.size)


def test_mgfrofr_starts_from_the_authors_mambaofr(tmp_path):
    path = write_checkpoint("mambaofr", tmp_path)
    network = starting_network(load_recipe("mgfrofr-paper"), Inputs(tmp_path, start=path))
    new = differing(network.state_dict(), checkpoint.load(path).state_dict())
    assert {key.split(".")[0] for key in new} == {"mgfe"}


def test_fine_tuning_keeps_the_checkpoints_fusion(tmp_path, raft):
    inputs = Inputs(
        tmp_path, start=write_checkpoint("mgfrofr", tmp_path), flow_checkpoint=raft, fusion="max"
    )
    assert starting_network(load_recipe("mgfrofr-paper"), inputs).config.fusion == "max"


@pytest.mark.parametrize(
    ("name", "paces"),
    [
        ("mgfrofr-paper", {0: 1, 49_999: 1, 50_000: 0.5, 100_000: 0.25, 199_999: 0.125}),
        ("rtn-paper", {0: 1, 60_000: 1, 90_000: 0.5, 114_000: 0.1}),
    ],
)
def test_the_papers_schedules(name, paces):
    (phase,) = plan(load_recipe(name), Dart(DartConfig()))
    assert {step: phase.pace(step) for step in paces} == pytest.approx(paces)
    (adam,) = phase.optimisers.rates
    assert isinstance(adam, torch.optim.Adam)
    phase.optimisers.set_pace(torch.tensor(1.0))
    assert float(adam.param_groups[0]["lr"]) == pytest.approx(2e-4)
    assert adam.defaults["betas"] == (0.9, 0.99)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("stpes=3", "unknown setting stpes; did you mean steps?"),
        ("optimizer.rate=1", "did you mean optimiser?"),
        ("damage.film.grian=0", "did you mean damage.film.grain?"),
        ("network.widht=8", "did you mean network.width?"),
        ("network.model=rtn", "network.model follows from"),
        ("model=rtn", "rtn has no compact size"),
        ("network.width=0", "width is 0"),
        ("anchor.network.scael=2", "did you mean anchor.network.scale?"),
        ("steps=0", "steps is 0; it must be at least 1"),
        ("steps=2.5", "a whole number"),
        ("steps=true", "a whole number"),
        ("optimiser.rate=nan", "optimiser.rate is nan"),
        ("optimiser.rate=1,5", "optimiser.rate is '1,5'; it must be a number"),
        ("finish.share=35", "from 0 to 1"),
        ("loss.pixel=L2", "one of l1, rms"),
        ("pool.region=[1,2]", "a list of 3"),
        ("loss=3", "a table"),
        ("steps", "expected KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(change, message, tmp_path):
    with pytest.raises(SettingError, match=re.escape(message)):
        starting_network(load_recipe("dart", [change]), Inputs(tmp_path))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.sampled_from(["steps", "loss", "loss.ratr", "run.threads", "pool.region", "size", "size.a"]),
    st.text('0123456789.e-[]{}=," truefals\n', max_size=12),
)
def test_any_value_is_taken_or_refused_by_name(key, value):
    try:
        assert load_recipe("dart", [f"{key}={value}"]).steps >= 1
    except SettingError as error:
        assert key.split(".")[0] in str(error)


def test_a_users_file_extends_others_as_notepad_saves_it(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "dart"\nsteps = 2e3\n[loss]\ngate = 1\n')
    mine = tmp_path / "mine.toml"
    mine.write_bytes('\ufeff# Café\r\nextends = "base.toml"\r\nloss.masks = 2\r\n'.encode())
    recipe = load_recipe(mine, ["seed=4"])
    assert (recipe.steps, recipe.seed, recipe.loss.gate, recipe.loss.masks) == (2000, 4, 1, 2)
    assert recipe.optimiser == load_recipe("dart").optimiser
    (tmp_path / "base.toml").write_text('extends = "mine.toml"')
    with pytest.raises(SettingError, match="extends itself"):
        load_recipe(mine)
