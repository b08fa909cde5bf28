"""Traces what contained commands write: the kernel pauses each such call, and the tracer makes it on their behalf."""
