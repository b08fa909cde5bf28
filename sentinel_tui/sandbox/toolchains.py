"""Finds what a sealed command may see of the machine: the system, toolchains, their settings and their caches."""

import os
import pwd
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from sentinel_tui.repo.build_output import EXECUTABLE_STARTS
from sentinel_tui.repo.classify import is_secret_place
from sentinel_tui.repo.paths import Locations, upwards, within, within_any
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.sandbox.path_index import list_folder
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.sandbox.settings_copy import paths_named_in

SYSTEM = (
    *"/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap".split(),
    *"/var/lib/dpkg /var/lib/rpm /var/lib/alternatives /var/lib/ca-certificates /var/lib/texmf".split(),
    *"/var/cache/fontconfig /etc/resolv.conf /run/current-system /run/opengl-driver".split(),
)
MAX_LINKS = 40
MAX_SINGLE_PROGRAMS = 30
"""Of a folder on PATH that holds other things too. Each costs a mount."""
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_INSTALLATION_MARKERS = "pyvenv.cfg conda-meta shims Cellar pkg/tool lib/modules lib/rustlib lib/node_modules".split()
_INSTALLATION_PARTS = ("lib", "lib64", "libexec", "include", "share", "boot")
_PERSONAL = "Documents Desktop Downloads Pictures Music Videos .local .local/share .local/state .config .cache".split()
_PROGRAM_STARTS = (b"#!", *EXECUTABLE_STARTS)
real = os.path.realpath


class Toolchains:
    """The search is made once. All paths that it gives have their links resolved."""

    def __init__(self, locations: Locations, environment: Mapping[str, str], data: SealSettings) -> None:
        self._locations = locations
        self._environment = environment
        self._personal = {real(f"{locations.home}/{name}") for name in _PERSONAL}
        self.account_home = locations.home
        """The JVM's tools keep their files here, whatever HOME says."""
        with suppress(KeyError):
            if os.path.isdir(listed := real(pwd.getpwuid(os.getuid()).pw_dir)) and listed != "/":
                self.account_home = listed
        self.shown: set[str] = set()
        self.settings: set[str] = set()
        self.caches: set[str] = set()
        """Some may not exist."""
        self.links: dict[str, str] = {}
        """The links that lead to any of these, each with its target."""
        self.system = {self.follow(path) for path in SYSTEM if os.path.exists(path)}
        self.follow(environment.get("HOME", "/"))
        self.follow(environment.get("TMPDIR", "/"))
        for path in (*self._expand(data.toolchains), sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])):
            self._show(path)
        for folder in dict.fromkeys(filter(os.path.isabs, environment.get("PATH", "").split(os.pathsep))):
            self._add_path_entry(folder)
        for file in glob(f"{escape(locations.root)}/*/pyvenv.cfg", include_hidden=True):
            self._add_base_python(os.path.dirname(file))
        for path in self._expand(data.settings):
            self._add_settings(path)
        in_cache_home = [each.replace("~/.cache/", "$XDG_CACHE_HOME/") for each in data.caches]
        for path in self._expand({*data.caches, *in_cache_home}):
            self.add_cache(path)

    def add_cache(self, path: str) -> None:
        if self._may_show(real(path)) and not within_any(real(path), self._locations.temp):
            self.caches.add(self.follow(path))

    def follow(self, path: str) -> str:
        """Resolves the path, and notes each link on the way."""
        done, names, count = "/", path.split("/"), 0
        while names and count < MAX_LINKS:
            step = os.path.normpath(os.path.join(done, names.pop(0)))
            if not os.path.islink(step):
                done = step
                continue
            count += 1
            target = self.links[step] = os.readlink(step)
            names = [*target.split("/"), *names]
            if target.startswith("/"):
                done = "/"
        return done

    def _expand(self, patterns: Collection[str]) -> Iterator[str]:
        of_the_jvm = [self.account_home + each[1:] for each in patterns if each.startswith(("~/.m2/", "~/.gradle/"))]
        for pattern in (*patterns, *of_the_jvm):
            first, slash, rest = pattern.partition("/")
            if first == "~":
                first = self._locations.home
            elif first.startswith("$"):
                first = self._environment.get(first[1:], "").partition(os.pathsep)[0]
                if not os.path.isabs(first):
                    continue
            if "*" in rest:
                yield from glob(f"{escape(first)}/{rest}")
            elif os.path.isabs(first + slash + rest):
                yield first + slash + rest

    def _may_show(self, path: str) -> bool:
        locations = self._locations
        if any(within(each, path) for each in (locations.home, locations.root, *locations.temp)):
            return False
        if within_any(path, (locations.root, *locations.own, "/dev", "/proc")):
            return False
        is_top = path in ("/home", "/root", "/mnt", "/media", "/srv", "/var", "/run")
        return not (is_top or path in self._personal or os.path.dirname(path) == "/home" or is_secret_place(path))

    def _show(self, path: str) -> bool:
        if not os.path.exists(path) or not self._may_show(real(path)):
            return False
        self.shown.add(self.follow(path))
        return True

    def _add_path_entry(self, spelled: str) -> None:
        folder = real(spelled)
        if not self._may_show(folder):
            return
        entries = list_folder(folder)
        is_system = within_any(folder, self.system)
        if is_system or self._add_installation(folder) or within_any(folder, self.shown):
            self._show(spelled)
        else:
            self.follow(spelled)
            programs = [entry.path for entry in entries if _is_program(entry.path)]
            if len(programs) == len(entries):
                self._show(spelled)
            else:
                for path in sorted(programs)[:MAX_SINGLE_PROGRAMS]:
                    self._show(path)
        # A command could have made a link in the temp folder, to see more in the next session.
        if self._locations.is_inside(folder):
            return
        for entry in entries:
            if entry.is_symlink() and "/" in os.readlink(entry.path):
                self._add_linked_program(entry.path)

    def _add_linked_program(self, link: str) -> None:
        target = self.follow(link)
        if not within_any(target, self.system) and _is_program(target) and self._show(target):
            self._add_installation(os.path.dirname(target))

    def _add_installation(self, folder: str) -> bool:
        """Shows what the programs in a folder need beside them. Returns whether they are part of an installation."""
        packages = [each for each in upwards(folder) if os.path.basename(each) == "node_modules"]
        if packages:
            return self._show(packages[-1])
        prefix = os.path.dirname(folder)
        if os.path.basename(folder) not in _PROGRAM_FOLDERS or not self._may_show(prefix):
            return False
        if any(os.path.exists(f"{prefix}/{marker}") for marker in _INSTALLATION_MARKERS):
            self._add_base_python(prefix)
            return self._show(prefix)
        if os.path.lexists(f"{prefix}/.git"):
            return False  # Another project's `lib` is its source.
        parts = [part for part in _INSTALLATION_PARTS if self._show(f"{prefix}/{part}")]
        for file in glob(f"{escape(prefix)}/conf/settings.xml"):
            self._show(f"{prefix}/conf")
            self._add_settings(file)
        return bool(parts) and self._show(folder)

    def _add_base_python(self, environment: str) -> None:
        """A command can write a virtual environment, so what it points to counts only if that is a real Python."""
        interpreters = [f"{environment}/bin/python"]
        if home := re.search(r"^home *= *(/.*)", read_text(f"{environment}/pyvenv.cfg"), re.MULTILINE):
            interpreters.append(f"{home[1].strip()}/python3")
        for interpreter in filter(os.path.isfile, interpreters):
            prefix = os.path.dirname(os.path.dirname(real(interpreter)))
            if glob(f"{escape(prefix)}/lib*/*py*/os.py") and self._show(prefix):
                self.follow(interpreter)

    def _add_settings(self, path: str) -> None:
        file = real(path)
        if not os.path.isfile(file) or within_any(file, (self._locations.root, *self._locations.own)):
            return
        self.follow(path)
        if file in self.settings:
            return
        self.settings.add(file)
        included, others = paths_named_in(read_text(file), path, self._locations.home)
        for each in included:
            self._add_settings(each)
        for each in others:
            if not is_secret(real(each)):
                self._show(each)


def read_text(path: str) -> str:
    """Decoded as file names are, so that the paths in it stay exact."""
    return os.fsdecode(read_plain_file(path))


def _is_program(path: str) -> bool:
    """Some file systems mark every file as executable, so its first bytes count too."""
    with suppress(OSError):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            with open(path, "rb") as file:
                return file.read(4).startswith(_PROGRAM_STARTS)
    return False
