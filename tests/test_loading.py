"""What is loaded is what was asked for."""

import json
import shutil

import numpy as np
import pytest
import torch
from conftest import TRACES, maker
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Gemma3Config,
    Gemma3ForConditionalGeneration,
)

import helpers
from helpers import StudyError
from helpers.models import checks, loading
from helpers.models.loading import LoadedModel
from helpers.models.text import chat_ids, cued_ids
from helpers.settings import ModelSettings, Task
from helpers.tasks import chains


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint(), tmp_path / "model")


def test_hub_kernels_are_off(each):
    assert each.network.use_kernels is False


def test_loading_asks_the_hub_for_nothing_when_cuda_is_reported(folder, monkeypatch):
    """The weights stay on the CPU, while transformers is told that they are on CUDA."""

    def fetched(*_, **__):
        raise ConnectionError("a kernel was asked for")

    monkeypatch.setattr(loading, "placement", lambda *_: {"device_map": "cpu"})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda **_: (9, 0))
    monkeypatch.setattr("kernels._internals.layer.layer.get_kernel", fetched)
    device = property(lambda _: torch.device("cuda"))
    monkeypatch.setattr("transformers.PreTrainedModel.device", device)
    assert LoadedModel(str(folder)).network.use_kernels is False
    with pytest.raises(ConnectionError, match="a kernel was asked for"):
        AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize("also_in_tokenizer_json", [False, True])
def test_a_start_token_that_the_config_asks_for_comes_once(
    folder, also_in_tokenizer_json
):
    if also_in_tokenizer_json:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        start = tokenizer.bos_token
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
            f"{start} $A", special_tokens=[(start, 0)]
        )
        tokenizer.save_pretrained(folder)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"add_bos_token": True}))
    subject = LoadedModel(str(folder))
    [problem] = chains.generate(Task(reader="chains"), 1)
    for ids in (
        cued_ids(subject.tokenizer, problem.prompt),
        chat_ids(subject.tokenizer, "Why?", {}),
    ):
        assert ids[0] == 0 and ids.count(0) == 1
    bare, started = helpers.hidden_states(folder, ["Rex", "<|endoftext|>Rex"])[-1]
    np.testing.assert_allclose(bare, started, atol=1e-6)


def test_no_start_token_is_added_unasked(subject):
    assert 0 not in subject.tokenizer.encode("Rex is shy.")


def test_a_checkpoint_saved_in_nf4_runs_only_as_nf4(folder, tmp_path):
    subject = LoadedModel(str(folder), precision="nf4")
    subject.network.save_pretrained(saved := tmp_path / "nf4")
    subject.tokenizer.save_pretrained(saved)
    for precision in "float32", "bf16", "int8":
        with pytest.raises(StudyError, match=f"saved in nf4.* at {precision}"):
            helpers.hidden_states(saved, ["Rex"], precision=precision)
    again, first = (
        helpers.hidden_states(source, ["Rex"], precision="nf4")
        for source in (saved, folder)
    )
    np.testing.assert_allclose(again, first, atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "bf16", "fp16", "int8", "nf4"])
def test_the_check_reads_the_precision_from_the_weights(each, precision):
    if each.config.model_type == "qwen3_moe" and precision in ("int8", "nf4"):
        with pytest.raises(StudyError, match=f"loaded at float32 and {precision}"):
            _ = LoadedModel(
                each.source, precision=precision
            ).network  # experts stay whole
        return
    network = LoadedModel(each.source, precision=precision).network
    assert checks.precisions_in_use(network) == {precision}
    other = "bf16" if precision == "float32" else "float32"
    with pytest.raises(StudyError, match=f"loaded at {precision}"):
        checks.check_network(network, [], each.source, other)


def test_an_unknown_precision_is_refused(folder):
    with pytest.raises(StudyError, match=r"Unknown precision '4bit'.*nf4"):
        helpers.hidden_states(folder, ["Rex"], precision="4bit")


@pytest.mark.parametrize("with_base", [True, False])
def test_an_adapter_is_never_left_out(folder, with_base):
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    if not with_base:
        (folder / "config.json").unlink()
    with pytest.raises(StudyError, match="LoRA adapter"):
        helpers.hidden_states(folder, ["Rex"])


def test_a_template_that_writes_the_date_always_writes_the_same_one(subject):
    tokenizer = subject.tokenizer
    tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
    assert tokenizer.decode(chat_ids(tokenizer, "Why?", {})) == "26 Jul 2024 Why?"


def test_a_model_given_by_its_id_alone_has_unknown_training():
    assert ModelSettings(id="some/model").training == "unknown"


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_an_end_token_that_the_tokenizer_appends_is_never_read(folder):
    plain = helpers.hidden_states(folder, ["Rex is shy."])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.post_processor = TemplateProcessing(
        "$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    appending = LoadedModel(str(folder)).tokenizer
    assert appending.encode("Rex")[-1] == 0 and 0 not in cued_ids(appending, "Rex")
    assert (helpers.hidden_states(folder, ["Rex is shy."]) == plain).all()


def test_a_token_with_no_embedding_is_named(folder):
    tokenizer = LoadedModel(str(folder)).tokenizer
    tokenizer.add_tokens([f"<extra{k}>" for k in range(1024)])
    tokenizer.save_pretrained(folder)
    assert helpers.hidden_states(folder, ["Rex is shy."]).shape == (4, 1, 64)
    with pytest.raises(StudyError, match=r"<extra1023>.*no embedding"):
        helpers.hidden_states(folder, ["Rex <extra1023>"])


def test_yarn_lengthens_the_context(folder):
    yarn = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e4}
    edit_json(folder / "config.json", max_position_embeddings=8, rope_parameters=yarn)
    assert helpers.hidden_states(folder, ["Rex is shy. " * 4]).shape == (4, 1, 64)
    with pytest.raises(StudyError, match="reads 1 to 32"):
        helpers.hidden_states(folder, ["Rex is shy. " * 20])


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{thinking:false}", "does not read `thinking`.*It reads enable_thinking"),
        ("{think:false}", "does not read `think`"),
        ("{enable_thinking:'false'}", "with no quotes"),
    ],
)
def test_a_switch_that_would_change_nothing_is_an_error(project, template, cause):
    maker("model.template={enable_thinking:false}").ensure(TRACES)
    with pytest.raises(StudyError, match=cause):
        maker(f"model.template={template}").ensure(TRACES)


@pytest.mark.parametrize("memory_gb", [None, 0.0004])
def test_the_text_blocks_of_a_multimodal_wrapper_are_read(
    checkpoint, tmp_path, memory_gb
):
    text = LoadedModel(checkpoint("gemma3_text"))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision = {**sizes, "num_attention_heads": 1, "image_size": 28, "patch_size": 14}
    config = Gemma3Config(
        text_config=text.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    wrapper = Gemma3ForConditionalGeneration(config)
    wrapper.model.language_model.load_state_dict(text.network.model.state_dict())
    wrapper.save_pretrained(tmp_path)
    text.tokenizer.save_pretrained(tmp_path)
    found = helpers.hidden_states(tmp_path, ["Rex is shy."], memory_gb=memory_gb)
    assert (found == helpers.hidden_states(text.source, ["Rex is shy."])).all()
