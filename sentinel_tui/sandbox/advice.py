"""How to get a sandbox on a machine that has none."""

import os
import shutil
from pathlib import Path

_INSTALLERS = {
    "apt-get": "sudo apt-get install",
    "dnf": "sudo dnf install",
    "pacman": "sudo pacman -S",
    "zypper": "sudo zypper install",
    "apk": "sudo apk add",
    "brew": "brew install",
}


def how_to_install(package: str) -> str:
    known = (command for name, command in _INSTALLERS.items() if shutil.which(name))
    return f"{next(known, _INSTALLERS['apt-get'])} {package}"


def why_bubblewrap_failed(failure: str) -> str:
    said = failure.strip().rpartition("\n")[2].rstrip(".") or "it gave no reason"
    restriction = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    if "Unknown option" in said:
        advice = f"Sentinel needs bubblewrap 0.8 or later: {how_to_install('bubblewrap')}"
    elif restriction.exists() and restriction.read_text().strip() == "1":
        advice = (
            "AppArmor restricts user namespaces. Allow them: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        )
    elif os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        options = (f"--security-opt {each}=unconfined" for each in ("seccomp", "apparmor", "systempaths"))
        advice = f"Start this container with: {' '.join(options)}"
    else:
        advice = (
            "It needs user namespaces: sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1"
        )
    return f"bubblewrap cannot start here ({said}). {advice}"
