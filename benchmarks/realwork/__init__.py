"""The parts of `real_work.py`."""
