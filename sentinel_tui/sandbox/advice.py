"""The narrowest change that gets this machine a sandbox, or write tracing, and what each change costs."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_INSTALLERS = {
    "apt-get": "sudo apt-get install",
    "dnf": "sudo dnf install",
    "pacman": "sudo pacman -S",
    "zypper": "sudo zypper install",
    "apk": "sudo apk add",
    "brew": "brew install",
}
_BUBBLEWRAP_TAG = "v0.12.0"
_PROFILE_FILE = "/etc/apparmor.d/sentinel-bwrap"
# AppArmor restricts only the making of a user namespace, so nsenter, which joins one, needs no profile.
_PROFILE = "abi <abi/4.0>, profile sentinel-bwrap /usr/{,local/}bin/bwrap flags=(unconfined) { userns, }"
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
"""Each turns user namespaces off when it is 0. The value turns them on."""


class Fix(NamedTuple):
    text: str
    """What to change, and what that costs."""
    commands: tuple[str, ...] = ()
    """To be run on this machine, in order."""


class Machine(NamedTuple):
    """What the kernel and the distribution say of themselves."""

    root: Path = Path("/")

    def read(self, path: str) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip("\0\n ")
        except OSError:
            return ""

    def setting(self, name: str) -> str:
        return self.read(f"proc/sys/{name.replace('.', '/')}")

    @property
    def distribution(self) -> str:
        found = re.search(r'^PRETTY_NAME="?([^"\n]*)', self.read("etc/os-release"), re.MULTILINE)
        return found[1] if found else ""

    @property
    def wsl_version(self) -> int:
        """0 outside WSL."""
        release = self.setting("kernel.osrelease")
        if release.endswith("-Microsoft"):
            return 1
        return 2 if "microsoft" in release else 0

    @property
    def container_engine(self) -> str:
        marks = {"run/.containerenv": "Podman", ".dockerenv": "Docker", "run/secrets/kubernetes.io": "Kubernetes"}
        return next((engine for path, engine in marks.items() if (self.root / path).exists()), "")


def how_to_install(package: str) -> str:
    known = (command for name, command in _INSTALLERS.items() if shutil.which(name))
    return f"{next(known, _INSTALLERS['apt-get'])} {package}"


def why_bubblewrap_failed(failure: str) -> str:
    said = failure.strip().rpartition("\n")[2].rstrip(".") or "it gave no reason"
    if "Unknown option" in said:
        return f"bubblewrap is older than 0.8 ({said}). `sentinel doctor` says how to get a newer one."
    return f"bubblewrap cannot start here ({said}). `sentinel doctor` looks for a fix."


def sandbox_fixes(why: str, machine: Machine) -> list[Fix]:
    """`why` is the reason that the sandbox gave."""
    if machine.wsl_version == 1:
        return [Fix("WSL 1 has no namespaces. In Windows, run `wsl --set-version NAME 2`. `wsl --list` has the name.")]
    if "bubblewrap is older" in why:
        other = (
            "The portable sandbox works with this bubblewrap, but cannot trace writes. "
            "To see what it needs, run `sentinel doctor --sandbox-backend portable`."
        )
        return [_newer_bubblewrap(), Fix(other)]
    if "bubblewrap cannot start" not in why:
        return []
    if machine.container_engine:
        return list(_container_fixes(machine))
    return list(_kernel_fixes(machine))


def tracing_fixes(why: str, machine: Machine) -> list[Fix]:
    """`why` is the reason that the tracer gave."""
    if "Linux 5.19" in why:
        if machine.wsl_version:
            return [Fix("In Windows, run `wsl --update` for a newer kernel, and then `wsl --shutdown`.")]
        if machine.container_engine:
            return [Fix("A container runs on its host's kernel, so update that.")]
        if machine.distribution.startswith("Ubuntu 22.04"):
            text = "Install Ubuntu's newer kernel, and restart. Drivers that you built yourself must be built again."
            return [Fix(text, ("sudo apt-get install linux-generic-hwe-22.04",))]
    if "already listens" in why and machine.wsl_version:
        text = (
            "WSL's mirrored networking does that. In Windows, set networkingMode=nat in .wslconfig, and run "
            "`wsl --shutdown`. Linux then no longer reaches Windows' servers as localhost, and some VPNs stop working."
        )
        return [Fix(text)]
    return []


def _newer_bubblewrap() -> Fix:
    text = (
        "If your distribution has none newer, as with Ubuntu 22.04, build one into /usr/local/bin. "
        "The packaged one stays, and you must update this one yourself."
    )
    source = "https://github.com/containers/bubblewrap"
    commands = (
        how_to_install("gcc git libcap-dev meson pkg-config"),
        f'cd "$(mktemp -d)" && git clone --depth 1 --branch {_BUBBLEWRAP_TAG} {source} .',
        "meson setup build -Dtests=false && ninja -C build bwrap",
        "sudo install build/bwrap /usr/local/bin/ && cd -",
    )
    return Fix(text, commands)


def _kernel_fixes(machine: Machine) -> Iterator[Fix]:
    if machine.setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        text = (
            "AppArmor restricts user namespaces. This profile allows them to bubblewrap, and lasts over a restart. "
            "Any user of this machine can then get one through bubblewrap, and so reach more of the kernel."
        )
        yield Fix(text, (f"echo '{_PROFILE}' | sudo tee {_PROFILE_FILE}", f"sudo apparmor_parser -r {_PROFILE_FILE}"))
    for name, value in _SWITCHES.items():
        if machine.setting(name) == "0":
            text = (
                "User namespaces are switched off. This switches them on for every program, and lasts over a restart. "
                "Any user of this machine can then reach more of the kernel."
            )
            file = "/etc/sysctl.d/99-user-namespaces.conf"
            yield Fix(text, (f"echo {name}={value} | sudo tee -a {file}", f"sudo sysctl -p {file}"))


def _container_fixes(machine: Machine) -> Iterator[Fix]:
    is_podman = machine.container_engine == "Podman"
    label = machine.read("proc/self/attr/current")
    costs = {}
    # Podman's own filter allows user namespaces.
    if re.search(r"^Seccomp:\s2", machine.read("proc/self/status"), re.MULTILINE) and not is_podman:
        costs["seccomp=unconfined"] = "Its programs can then make any system call, and so reach more of the kernel."
    if label.endswith("(enforce)"):
        costs["apparmor=unconfined"] = "AppArmor then no longer limits the container's mounts, or its use of /proc."
    if ":container_t:" in label:
        costs["label=disable"] = "SELinux then no longer keeps the container from the host's files."
    if re.search(r"^\S+ /proc/(?!sys/fs/binfmt_misc)", machine.read("proc/self/mounts"), re.MULTILINE):
        option = "'unmask=/proc/*'" if is_podman else "systempaths=unconfined"
        costs[option] = "Root in the container may then change the host's kernel settings, so also pass --user."
    for option, cost in costs.items():
        yield Fix(f"Start this container with --security-opt {option}. {cost}")
    for fix in _kernel_fixes(machine):
        yield Fix(f"On the host: {fix.text} There, run: {' && '.join(fix.commands)}")
    if costs:
        yield Fix("If this container is what keeps untrusted code from your machine, leave it as it is.")
