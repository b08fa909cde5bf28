"""Real git repositories for tests."""

import os
import subprocess
from base64 import b64decode

GIT_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}

PROJECT = {
    "src/app.py": "def main():\n    return 1\n",
    "tests/test_app.py": "def test_main():\n    assert True\n",
    "README.md": "# Project\n",
    "package.json": '{"scripts": {"test": "jest", "build": "tsc", "lint": "eslint .", "deploy": "./deploy.sh"}}\n',
    "Makefile": "test:\n\tpytest\n\nbuild:\n\tpython -m build\n\ndeploy:\n\t./deploy.sh\n",
    "migrations/0001_init.sql": "CREATE TABLE users (id int);\n",
    ".github/workflows/ci.yml": "name: ci\non: push\n",
}


def git(folder, *words):
    return subprocess.run(
        ["git", *words], cwd=folder, env=GIT_ENVIRONMENT, check=True, capture_output=True, text=True
    ).stdout


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_repo(path, files=PROJECT):
    path.mkdir(parents=True, exist_ok=True)
    write_files(path, files)
    git(path, "init", "-q", "-b", "main")
    git(path, "add", "-A")
    git(path, "commit", "-q", "--allow-empty", "-m", "Start")
    return path.resolve()


PNG = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")
"""One pixel."""


def git_version():
    return tuple(map(int, git("/", "--version").split()[2].split(".")[:2]))
