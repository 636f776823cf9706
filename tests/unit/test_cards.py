"""Whether this machine has a card, by its devices and the variable that hides them."""

import pytest

from stepwatch.sources import gpus

TWO_CARDS = "nvidiactl nvidia0 nvidia1"


@pytest.mark.parametrize(
    ("devices", "visible", "expected"),
    [
        (TWO_CARDS, None, True),
        (TWO_CARDS, "1,0", True),
        (TWO_CARDS, "GPU-0a1b", True),
        *((TWO_CARDS, hiding, False) for hiding in ("", "-1", "-1,0", "2", "NoDevFiles", "none")),
        ("nvidiactl nvidia-uvm nvidia-modeset", None, False),
        ("kfd", None, False),
        ("", "0", False),
    ],
)
def test_only_a_card_that_cuda_would_show_counts(tmp_path, monkeypatch, devices, visible, expected):
    for name in devices.split():
        (tmp_path / name).touch()
    monkeypatch.setattr(gpus, "_DEVICES", tmp_path)
    monkeypatch.setattr(gpus, "driver_cuda", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpus.has_gpu({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}) == expected
