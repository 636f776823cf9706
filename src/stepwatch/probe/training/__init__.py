"""Follow the optimizer steps of a training script that was not written to be measured."""
