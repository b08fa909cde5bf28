"""Files that hold secrets, and files whose contents other programs run."""

import os
import re

from sentinel_tui.repo.lazy_re import lazy

_SECRET_FILE = lazy(
    r"(?!.*[._-](example|sample|template|tmpl|tpl|dist|defaults?|schema|pub)$)"
    r"(\.env([._~-].*|rc)?|.*\.env|\.flaskenv|\.dev\.vars(\..*)?|id_(rsa|dsa|ecdsa|ed25519).*|.*\.(p12|pfx|jks|keystore|kdbx|ppk|p8)"
    r"|\.dockercfg|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.pypirc|\.htpasswd|\.vault-token|\.s3cfg|\.boto|kubeconfig"
    r"|\.?credentials(\.(json|ya?ml|toml))?|\.?secrets?\.(json|ya?ml|toml)|\.secrets|master\.key|client_secret.*\.json"
    r"|.*service[-_]?account.*\.json|.*\.tfvars(\.json)?|.*\.tfstate(\.backup)?|\.\w*_history)",
    re.IGNORECASE | re.DOTALL,
)
_SECRET_PATH = lazy(
    r"/\.(ssh|aws|azure|gnupg|kube|password-store|oci)(/|$)|/\.config/(gcloud|gh|op|doctl|rclone|sops|hub)(/|$)"
    r"|/\.docker/config\.json$|/\.(codex|pi/agent)/auth\.json$|/\.gemini/oauth_creds\.json$|/\.claude\.json$"
    r"|/huggingface/token$|/\.config/github-copilot/"
    r"|/opencode/auth\.json$|/\.m2/settings\.xml$|/\.gradle/gradle\.properties$|/\.terraform\.d/credentials"
    r"|/Library/Keychains(/|$)|/\.local/share/keyrings(/|$)|^(/private)?/etc/(g?shadow|ssh/.*_key$)|^/run/secrets(/|$)"
    r"|^/proc/[^/]+/(environ|mem|cwd|root|fd|task|map_files)(/|$)|^/(proc|dev)/.*\.\.|^/dev/fd/",
    re.IGNORECASE,
)
# These names are as often harmless, so what the file holds decides.
_MAY_BE_SECRET = lazy(r".*\.(pem|key)|\.npmrc|\.yarnrc\.yml", re.IGNORECASE | re.DOTALL)
_SECRET_CONTENT = lazy(rb"PRIVATE KEY|(?i:(_auth|authtoken|password)\w*\s*[=:]\s*[^$\s])")
_SNIFFED_BYTES = 65_536

_PROTECTED = {
    "is git's own, and what it holds can make git run programs": r"/\.git(/|$)|/\.gitconfig$|/\.config/git/",
    "is a git hook": (r"/\.(husky|githooks|lefthook)/|/(\.pre-commit-config|\.?lefthook(-local)?)\.(ya?ml|toml|json)$"),
    "runs whenever a shell starts": (
        r"/\.(bash(rc|_profile|_login|_logout|_aliases)|profile|z(shrc|shenv|profile|login|logout)|[ck]shrc|envrc)$"
        r"|/\.config/(fish|autostart|systemd)/|/Library/LaunchAgents/|^/etc/"
    ),
    "sets what an agent may do or run": (
        r"/\.(claude|codex|gemini|opencode|pi|cursor)(/(?!worktrees/[^/]+/|(plans|projects)/)|$)|/\.mcp\.json$"
        r"|/\.claude\.json$|/opencode\.jsonc?$|/\.config/opencode/|/\.sentinel\.toml$|/\.github/hooks/"
    ),
    "tells an editor or a package manager what to run": (
        r"/\.vscode/(settings|tasks|mcp)\.json$|/\.(npmrc|yarnrc(\.yml)?|pnpmfile\.cjs)$|/\.cargo/config(\.toml)?$"
        r"|/rust-toolchain(\.toml)?$|/\.yarn/(releases|plugins)/|/\.?devcontainer\.json$"
    ),
    "runs whenever Python or pip starts": (r"/site-packages/([^/]+\.pth$|(site|user)customize\b|pip/)"),
}
_PROTECTED_PATTERNS = [(why, lazy(pattern, re.IGNORECASE)) for why, pattern in _PROTECTED.items()]


def is_secret(path: str) -> bool:
    """`path` is absolute."""
    return bool(_SECRET_PATH.search(path)) or has_secret_name(path)


def has_secret_name(path: str) -> bool:
    name = path[path.rfind("/") + 1 :]
    if _SECRET_FILE.fullmatch(name):
        # A virtual environment is often called `.env`, and a package `credentials`.
        return not os.path.isdir(path)
    return bool(_MAY_BE_SECRET.fullmatch(name)) and _holds_secret(path, name)


def _holds_secret(path: str, name: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return not os.path.isdir(path)
    with open(path, "rb") as file:
        start = file.read(_SNIFFED_BYTES)
    is_key = name.lower().endswith((".key", ".pem")) and not re.search(rb"BEGIN (CERTIFICATE|PUBLIC KEY)", start)
    return is_key or bool(_SECRET_CONTENT.search(start))


def why_protected(path: str) -> str:
    """Completes a sentence about the absolute `path`, or is '' for an ordinary file."""
    return next((why for why, pattern in _PROTECTED_PATTERNS if pattern.search(path)), "")
