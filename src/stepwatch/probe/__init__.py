"""Private. Runs inside the benchmark's environment: Python 3.8+, stdlib and asv_runner only.

It is imported there as `stepwatch_probe`, so its own imports are relative.
"""
