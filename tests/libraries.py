"""Arrays of other libraries. A test that asks for one that is missing is skipped."""

import array_api_strict
import pytest


def strict(values):
    return array_api_strict.asarray(values, device=array_api_strict.Device("device1"))


def torch_device(name):
    torch = pytest.importorskip("torch")
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch.device(name)


def tensor(values, device="cpu"):
    return pytest.importorskip("torch").tensor(values, device=torch_device(device))


def cuda(values):
    return tensor(values, "cuda")
