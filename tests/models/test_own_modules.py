import pytest
import torch
from helpers import documented, write

from railfast.config import load_params
from railfast.errors import RailfastError
from railfast.models.catalogue import Module, find_variant
from railfast.models.own_code import code_of
from railfast.models.registry import build_model
from railfast.models.weights import load_weights
from railfast.recipe import Recipe
from railfast.training.loop import train
from railfast.training.runs import Run

TWO_BLOCKS = """
from torch import nn
from parts.gate import gate
WIDTH, UNUSED = 3, 4
SCALE = 2

def helper(x):
    return x * SCALE

class First(nn.Module):
    def forward(self, x):
        return gate(helper(x))

class Second(nn.Module):
    def forward(self, x):
        return x + 1
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("x + 1", "x + 2", "Second"),
        ("SCALE = 2", "SCALE = 3", "First"),
        ("x * SCALE", "x / SCALE", "First"),
        ("x.relu()", "x.tanh()", "First"),
        ("import nn", "import nn, Tensor  # a comment", ""),
        ("UNUSED = 3, 4", "UNUSED = 3, 5", "First Second"),
    ],
)
def test_an_edit_changes_only_the_blocks_that_depend_on_it(old, new, changed, tmp_path):
    files = {"blocks.py": TWO_BLOCKS, "parts/gate.py": "def gate(x): return x.relu()"}
    write(tmp_path, files)
    before = {name: code_of(f"blocks.py:{name}") for name in ("First", "Second")}
    write(tmp_path, {file: text.replace(old, new) for file, text in files.items()})
    assert [n for n, code in before.items() if code_of(f"blocks.py:{n}") != code] == changed.split()


def test_a_run_loads_only_where_its_code_is_declared(training_data, tmp_path):
    code = documented("own-modules.md", "python")
    write(tmp_path, {"blocks.py": code, "params.yaml": documented("own-modules.md", "yaml")})
    run = Run("yolox-nano-se", 0, Recipe(size=64, epochs=1), training_data, load_params().declared)
    train(run, tmp_path / "run", tmp_path)
    model, _ = load_weights(tmp_path / "run", lambda: load_params().declared)
    assert sum(".se." in name for name in model.state_dict()) == 8

    write(tmp_path, {"blocks.py": code + "\nopen('ran', 'w')"})
    for declared in (dict, lambda: load_params().declared):
        with pytest.raises(RailfastError, match="needs the module 'se'"):
            load_weights(tmp_path / "run", declared)
    assert not (tmp_path / "ran").exists()


def with_block(tmp_path, body, slot="c4"):
    header = "from torch import nn\nclass B(nn.Identity):\n  def forward(self, x):\n    return "
    write(tmp_path, {"b.py": header + body})
    return build_model(find_variant("yolox-nano-b", {"b": Module("b.py:B", (slot,))}), 2)


@pytest.mark.parametrize(
    ("body", "slot"), [("x.view(-1).view(x.shape)", "c4"), ("[y.mul_(1) for y in x]", "pyramid")]
)
def test_a_block_may_view_its_input_or_work_in_place(body, slot, tmp_path):
    images = torch.rand(2, 3, 64, 64)
    output = with_block(tmp_path, body, slot)(images).logits
    output.sum().backward()
    torch.testing.assert_close(output, build_model("yolox-nano", 2)(images).logits)


@pytest.mark.parametrize(
    ("body", "message"), [("x[:, :8]", "must return the shape"), ("y", "NameError at line 4")]
)
def test_a_faulty_block_is_explained(body, message, tmp_path):
    with pytest.raises(RailfastError, match=message):
        with_block(tmp_path, body)(torch.rand(2, 3, 64, 64))
