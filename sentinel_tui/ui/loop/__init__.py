"""The screen that watches and steers an unattended loop."""
