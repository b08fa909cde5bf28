"""The screen that starts a session or a loop, or resumes one."""
