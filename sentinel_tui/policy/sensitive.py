"""Files that hold secrets, and files whose contents other programs run."""

import re

_SECRET = re.compile(
    r"/(\.env(\.(?!example$|sample$|template$)[^/]*)?|id_(rsa|dsa|ecdsa|ed25519)|[^/]*\.(pem|key|p12)|\.netrc)$"
    r"|/\.(ssh|aws|gnupg|kube)(/|$)",
    re.IGNORECASE,
)
_PROTECTED = re.compile(r"/(\.git|\.claude|\.mcp\.json|\.sentinel\.toml|\.(bash|zsh)rc|\.profile)(/|$)", re.IGNORECASE)


def is_secret(path: str) -> bool:
    return bool(_SECRET.search(path))


def is_protected(path: str) -> bool:
    return bool(_PROTECTED.search(path))
