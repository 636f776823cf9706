"""Which cards are watched, against a torch that only keeps books."""

import sys
from unittest.mock import Mock

from stepwatch.probe import gpu


def test_the_card_that_a_row_names_is_waited_for_and_counted(monkeypatch):
    torch = Mock()
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(gpu, "_card", [])
    gpu.follow([64, "cuda:1"])
    gpu.synchronised(float)()
    torch.cuda.synchronize.assert_called_once_with(1)
    gpu.peaks()
    torch.cuda.max_memory_allocated.assert_called_once_with(1)
