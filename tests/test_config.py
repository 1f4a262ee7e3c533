import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from helpers import StudyError
from helpers.config import choices, load_config
from helpers.models.architectures import block_parameters
from helpers.models.checkpoints import shape_of
from helpers.models.tiny import configuration
from helpers.project import TEMPLATE
from helpers.settings import WORKSHOP_LAYERS


@pytest.fixture(scope="module")
def full():
    return load_config(["study=full"])


def test_every_study_composes():
    assert all(
        load_config([f"study={name}"]).pairings for name in choices(TEMPLATE, "study")
    )


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("probe.seedz=3", "Unknown setting probe.seedz"),
        ("prob.seeds=3", "Unknown setting prob.seeds"),
        ("model.sampling.temprature=1", "temprature"),
        ("model=qwen_8b", "Unknown model 'qwen_8b'"),
        ("study=fulll", "Unknown study 'fulll'"),
        ("study.tasks=[gsm9k]", "Unknown task 'gsm9k'"),
        ("study.skip=[9_more]", "9_more"),
        ("model.layers=[3,30]", "layer 30 is out of range"),
        ("model.precision=int3", "int3"),
        ("study.problems=0", "study.problems"),
        ("model.layers.0=3", "Cannot apply"),
        ("models=3", "models.NAME"),
        ("markers=['']", "markers"),
        ("rehearse", "key=value"),
        ("probe.dims=[1,", "Cannot read"),
        ("model.id=${nowhere}", "nowhere"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(override, named):
    with pytest.raises(StudyError, match=named) as caught:
        load_config([override])
    assert "\n" not in str(caught.value)


def test_a_misspelt_key_in_a_file_is_named(project):
    (project / "params/model/tiny.yaml").write_text("idd: x")
    with pytest.raises(StudyError, match=r"Unknown setting models.tiny.idd"):
        load_config(["study=tiny"])


def test_overrides_choose_and_change(project):
    odd = "my files (2), é's=1"
    config = load_config(
        [
            "study=minimum",
            "model=qwen_14b,gpt2",
            "model.precision=bf16",
            "task=custom",
            f"task.path={odd}",
            f"root={odd}",
        ]
    )
    assert [n for n, m in config.pairings if m == "qwen_14b"] == ["1_scale"]
    assert len([n for n, m in config.pairings if m == "gpt2"]) == 3
    assert {model.precision for model in config.models.values()} == {"bf16"}
    assert config.tasks[config.study.task].path == config.root == project / odd
    assert config.layout.figures.is_relative_to(config.root)


def test_a_rehearsal_keeps_pairings_and_depths_under_its_own_root(full):
    rehearsal = load_config(["study=full", "rehearse=true"])
    assert (
        rehearsal.pairings == full.pairings
        and rehearsal.root == full.root / "rehearsal"
    )
    for name, model in full.models.items():
        tiny = rehearsal.models[name].shape
        assert (tiny.architecture, tiny.blocks) == (
            model.shape.architecture,
            model.shape.blocks,
        )


def test_layer_sets_are_dense_at_the_end_and_hold_the_workshops(full):
    for model in full.models.values():
        blocks = model.shape.blocks
        assert (
            model.layers[0] < blocks / 8
            and model.layers[-3:] == list(range(blocks))[-3:]
        )
        assert blocks != 28 or set(WORKSHOP_LAYERS) < set(model.layers)


def test_each_rules_study_runs_the_models_that_it_names(full):
    for claim in full.verdicts.values():
        models = load_config([f"study={claim.study}"]).study.notebooks[claim.notebook]
        assert all(set(check.models) <= set(models) for check in claim.checks)


def test_the_32b_shape_gives_the_published_parameter_count(full):
    shape = full.models["r1_qwen_32b"].shape
    with torch.device("meta"):
        count = AutoModelForCausalLM.from_config(configuration(shape)).num_parameters()
    assert count == 32_763_876_352
    assert block_parameters(shape) + 2 * shape.vocab * shape.hidden == pytest.approx(
        count, rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("qwen_7b", "Qwen2.5-7B-Instruct"),
        ("qwen_32b", "Qwen2.5-32B-Instruct"),
        ("qwen3_32b_thinking", "Qwen3-32B"),
    ],
)
def test_shapes_match_the_vendors_configs(full, samples, name, folder):
    config = json.loads((samples / "model-files" / folder / "config.json").read_text())
    assert shape_of(folder, config) == full.models[name].shape
