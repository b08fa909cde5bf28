"""Unattended loops: their rounds, their inbox, and the way to see and steer one."""
