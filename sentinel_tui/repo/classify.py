"""What a name says about a file or folder: that it is secret, protected, build output, a cache or a dependency."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import lru_cache

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import folded

SELF_IGNORING = frozenset({".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
"""Caches that hold a `.gitignore` of their own."""
CACHES = SELF_IGNORING | {"__pycache__", ".tox", ".nox"}
PACKAGE_FOLDERS = frozenset({"node_modules", "bower_components", "site-packages", "dist-packages"})
"""They hold other people's code and nothing else."""
DEPENDENCIES = PACKAGE_FOLDERS | {".venv", "venv", ".terraform"}
"""Folders that a package manager fills."""
VENDORED = frozenset({"vendor"})
"""A dependency folder where git ignores it. Otherwise it is part of the project."""
BUILDS_BESIDE = {
    "package.json": "dist build out coverage test-results .next .nuxt .output .svelte-kit .turbo .cache .parcel-cache",
    "pyproject.toml": "build dist htmlcov .tox .nox",
    "setup.py": "build dist htmlcov .tox .nox",
    "Cargo.toml": "target",
    "pom.xml": "target",
    "build.gradle": "build .gradle",
    "build.gradle.kts": "build .gradle",
    "go.mod": "bin dist",
    "mix.exs": "_build",
    "Makefile": "build dist out obj bin",
    "CMakeLists.txt": "build",
}
"""The folders that a build makes next to each kind of project file."""
BUILDS = frozenset(" ".join(BUILDS_BESIDE.values()).split())
TOOL_FOLDERS = CACHES | DEPENDENCIES | {name for name in BUILDS if name.startswith(".")}
"""Names that only tools give to a folder. A person may well keep work in `out` or `build`."""
GENERATED = CACHES | DEPENDENCIES | VENDORED | BUILDS

HOME_SECRETS = (
    *".ssh .aws .azure .gnupg .kube .password-store .oci .pki .Xauthority .docker/config.json".split(),
    *(f".config/{name}" for name in "gcloud gh glab-cli hub op doctl rclone sops github-copilot".split()),
    *".config/git/credentials .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml".split(),
    *".gradle/gradle.properties .terraform.d/credentials.tfrc.json .cache/huggingface/token".split(),
    *".claude.json .claude/.credentials.json .codex/auth.json .pi/agent/auth.json .gemini/oauth_creds.json".split(),
    *".local/share/opencode/auth.json .local/share/keyrings .local/share/kwalletd".split(),
    # Browsers and mail programs keep cookies and passwords.
    *".mozilla .thunderbird snap/firefox snap/chromium .var/app/org.mozilla.firefox".split(),
    *(f".config/{name}" for name in "google-chrome chromium BraveSoftware microsoft-edge vivaldi opera".split()),
    *"Library/Keychains Library/Cookies Library/Safari Library/Containers/com.apple.Safari".split(),
    *(
        f"Library/Application Support/{name}"
        for name in ("Google/Chrome", "Chromium", "BraveSoftware", "Microsoft Edge", "Firefox", "Arc", "sops")
    ),
)
"""Files and folders that hold secrets, relative to a home folder."""
SYSTEM_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/ssh/*_key")
MAX_CACHED_NAMES = 1_024
SNIFFED_BYTES = 65_536

# These patterns are matched against paths in lower case (`folded`). `_SECRET_FILE` has the names of secret files.
_SECRET_FILE = lazy(
    r"(?!.*[._-](example|sample|template|tmpl|tpl|dist|defaults?|schema|pub)$)"
    r"(\.env([._~-].*|rc)?|.*\.env|\.flaskenv|\.dev\.vars(\..*)?|id_(rsa|dsa|ecdsa|ed25519).*"
    r"|.*\.(p12|pfx|jks|keystore|kdbx|ppk|p8)|\.dockercfg|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.pypirc"
    r"|\.htpasswd|\.vault-token|\.s3cfg|\.boto|kubeconfig|\.?credentials(\.(json|ya?ml|toml))?"
    r"|\.?secrets?\.(json|ya?ml|toml)|\.secrets|master\.key|client_secret.*\.json|.*service[-_]?account.*\.json"
    r"|.*\.tfvars(\.json)?|.*\.tfstate(\.backup)?|\.\w*_history)",
    re.DOTALL,
)
_HOME_SECRET_PARTS = tuple(f"/{name.lower()}/" for name in HOME_SECRETS)
_HOME_SECRET_STARTS = ("/.", "/library/", "/snap/")
_SECRET_PATH = lazy(
    r"/huggingface/token$|/opencode/auth\.json$|^(/private)?/etc/(g?shadow|ssh/.*_key$)|^/run/secrets(/|$)"
    r"|^/proc/[^/]+/(environ|mem|cwd|root|fd|task|map_files)(/|$)|^/(proc|dev)/.*\.\.|^/dev/fd/"
)
_SECRET_BY_CONTENT = lazy(r".*\.(pem|key)|\.npmrc|\.yarnrc\.yml", re.DOTALL)
_ENV_FIXTURE = lazy(r"/(fixtures|__fixtures__|testdata)/(.*/)?(\.env(\.[^/]*)?|[^/]*\.env)$")
_PLAIN_WORD = lazy(rb"([A-Z]?[a-z]{1,12}|[A-Z]{1,12})\d?|\d{0,5}")
_TELLS_OF_A_SECRET = lazy(
    rb"(?i)pass|pw|secret|key|token|auth|login|cred|private|mnemonic|seed|phrase|salt|sign|licen|pin|otp|hook|:\S*@"
)
_SECRET_CONTENT = lazy(rb"PRIVATE KEY|(?i:(_auth|authtoken|password)\w*\s*[=:]\s*[^$\s])")

GIT_HOOK = "is a git hook"
GIT_OWN = "is git's own, and what it holds can make git run programs"
SHELL_STARTUP = "runs whenever a shell starts or enters its folder"
_PROTECTED = {
    GIT_OWN: r"/\.git(/|$)|/\.gitconfig$|/\.config/git/",
    GIT_HOOK: (
        r"/\.(husky|githooks|git-hooks|lefthook(-local)?)/|/\.?lefthook(-local)?\.(ya?ml|toml|jsonc?)$"
        r"|/\.pre-commit-config\.ya?ml$|/prek\.toml$|/\.overcommit\.yml$|/\.?simple-git-hooks\.\w+$"
        r"|/(\.lintstagedrc(\.\w+)?|lint-staged\.config\.\w+)$"
    ),
    SHELL_STARTUP: (
        r"/\.(bash(rc|_profile|_login|_logout|_aliases)|x?profile|z(shrc|shenv|profile|login|logout)|t?[ck]shrc)$"
        r"|/\.(envrc(\.local|\.private)?|direnvrc|autoenv(\.zsh)?|rvmrc|tool-versions|rtx\.toml|tmux\.conf)$"
        r"|/\.?mise(\.[\w-]+){0,2}\.toml$|/mise/(config(\.[\w-]+)?\.toml$|conf\.d/)|/\.(mise|direnv|oh-my-zsh)/"
        r"|/\.config/(fish|zsh|nushell|direnv|mise|tmux|autostart|systemd|environment\.d)/"
        r"|/library/launch(agents|daemons)/|^(/private)?/etc/"
    ),
    "sets what an agent may do or run": (
        r"/\.(claude|codex|gemini|opencode|pi|cursor|windsurf|kiro|continue)"
        r"(/(?!worktrees/[^/]+/|(plans|projects)/)|$)|/\.mcp\.json$|/\.claude\.json$|/opencode\.jsonc?$"
        r"|/\.config/opencode/|/\.sentinel\.toml$|/\.github/hooks/|/\.aider\.conf\.yml$"
    ),
    "tells an editor or a debugger what to run": (
        r"/\.(vscode|idea|vs|zed|fleet|helix|vim|nvim|emacs\.d|devcontainer)/|/\.config/(nvim|helix|zed|emacs)/"
        r"|\.(code-workspace|sublime-project)$|/\.?devcontainer\.json$|/\.dir-locals(-2)?\.el$"
        r"|/\.(nvim\.lua|lazy\.lua|neoconf\.json|[ngl]?vimrc|exrc|emacs|gdbinit|lldbinit)$"
    ),
    "tells a package manager what to run": (
        r"/\.(npmrc|yarnrc(\.yml)?|pnpmfile\.cjs)$|/\.cargo/config(\.toml)?$|/rust-toolchain(\.toml)?$"
        r"|/\.yarn/(releases|plugins)/"
    ),
    "runs whenever Python or pip starts": r"/site-packages/([^/]+\.pth$|(site|user)customize\b|pip/)",
}
_PROTECTED_PATTERNS = [(why, lazy(pattern)) for why, pattern in _PROTECTED.items()]
_EDITOR_STATE = lazy(
    r"/\.(vs|direnv)/|/\.idea/((workspace|tasks|usage\.statistics|datasources\.local)\.xml[^/]*$"
    r"|(shelf|caches|datasources|httprequests)/)|/\.vscode/[^/]*\.(log|db(-wal|-shm)?)$"
)
_TEMP_NAME = lazy(
    r"[._]*te?mp[\w-]{5,}|\.te?mp.*|.*[._-]te?mp([._-]?[\w-]*\d[\w-]*)?|.*(~|\.(bak|orig|new|part|sw[a-p]|\d{3,}))"
    r"|(sed|XX|st|target|GMfifo|\.merge_file_)[A-Za-z0-9]{6}|pytest-cache-files-\w+|\.coverage\..+|.*-(journal|wal|shm)"
)


def is_temp_name(name: str, targets: Iterable[str]) -> bool:
    """Whether programs give such a name to a file that will be renamed or removed, perhaps beside `targets`."""
    if _TEMP_NAME.fullmatch(name):
        return True
    return any(re.fullmatch(rf"\.?{re.escape(target)}(\.lock|[._-]?[\w-]{{6,}})", name) for target in targets)


@lru_cache(MAX_CACHED_NAMES)
def is_secret_place(path: str) -> bool:
    """Whether the path is, or lies in, one of the well-known places for secrets."""
    path = folded(path)
    # Callers put "/." before a path in the tree, which is no hidden name.
    as_folder = f"{path}/".replace("/./", "//")
    may_be_in_home = any(start in as_folder for start in _HOME_SECRET_STARTS)
    if may_be_in_home and any(part in as_folder for part in _HOME_SECRET_PARTS):
        return True
    return _SECRET_PATH.search(path) is not None


def is_secret_name(path: str) -> bool | None:
    """For a file that need not be on disk. None means that its content decides: see `holds_secret`."""
    return is_secret_place(path) or _by_file_name(path)


def is_env_fixture(path: str) -> bool:
    """Whether it is a `.env` file among the data of tests."""
    return _ENV_FIXTURE.search(folded(f"/{path}")) is not None


def holds_secret(path: str, content: bytes) -> bool:
    """For a name that is as often harmless as secret, such as `ca.pem`, `.npmrc` or `fixtures/a.env`."""
    start = content[:SNIFFED_BYTES]
    if is_env_fixture(path):
        return len(start) == SNIFFED_BYTES or not _is_plain_test_data(start.removeprefix(BOM_UTF8))
    is_key = folded(path).endswith((".key", ".pem")) and not re.search(rb"BEGIN (CERTIFICATE|PUBLIC KEY)", start)
    return is_key or _SECRET_CONTENT.search(start) is not None


@lru_cache(MAX_CACHED_NAMES)
def why_protected_name(path: str) -> str:
    """Completes a sentence about a path that other programs run or obey, or is '' for an ordinary one.

    A folder's path ends in a slash. `protection.py` adds what only the tree's links and git's settings reveal.
    """
    path = folded(path)
    return next((why for why, pattern in _PROTECTED_PATTERNS if pattern.search(path)), "")


def is_editor_state(path: str) -> bool:
    """Protected, but rewritten by an open editor all the time, so that a change to it tells nothing of an agent."""
    return _EDITOR_STATE.search(folded(path)) is not None


def _by_file_name(path: str) -> bool | None:
    name = folded(path.rpartition("/")[2])
    if _SECRET_FILE.fullmatch(name):
        return None if is_env_fixture(path) else True
    if _SECRET_BY_CONTENT.fullmatch(name):
        return None
    return False


def _is_plain_test_data(content: bytes) -> bool:
    """A key can have any form, so only short words and numbers pass, and no word that tells of a secret."""
    values = re.sub(rb"(?m)^(export )?[A-Za-z_]\w{0,23}=", b"", content)
    words = re.split(rb"[\s!-/:-@\[-`{-~]+", values)
    return all(map(_PLAIN_WORD.fullmatch, words)) and not _TELLS_OF_A_SECRET.search(content)
