"""Tells what a tool can make again from what would be lost for good. A common name alone never decides."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal

from sentinel_tui.repo.classify import BUILDS, DEPENDENCIES, GENERATED, PACKAGE_FOLDERS, TOOL_FOLDERS, VENDORED
from sentinel_tui.repo.gitignore import any_file_in, is_ignored
from sentinel_tui.repo.lazy_re import lazy

FolderKind = Literal["built", "dependencies", "ambiguous", "data"]
"""An 'ambiguous' folder has a name that builds use and people do too, so its files decide."""

_BUILT_FOLDER = lazy(
    r"htmlcov|_build|_site|CMakeFiles|cmake-build-.*|dist-newstyle|zig-out|DerivedData|storybook-static"
    r"|playwright-report|.*\.egg-info|\.\w+[-_]cache"
    r"|\.(eggs|astro|angular|vite|docusaurus|expo|nyc_output|dart_tool|stack-work|build|kotlin|pytype|nx|swc)"
)
BUILD_MARKERS = ("CACHEDIR.TAG", ".rustc_info.json", "CMakeCache.txt", "build.ninja", "maven-status", "config.status")
DEPENDENCY_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".astro")
"""The folders that tools keep for themselves in `node_modules`."""
_DEPENDENCY_NAMES = DEPENDENCIES | VENDORED | {"deps", "Pods", ".yarn"}
DEPENDENCY_MARKERS = ("pyvenv.cfg", "conda-meta")
_AMBIGUOUS_FOLDER = lazy(
    r"(?i)(build|dist|target)([-_.].*)?|lib|esm?|cjs|gen|generated|public|site|\.?te?mp|logs?|cache"
)

_COMPILED = lazy(
    r".*\.(o|obj|a|lo|la|d|so(\.\d+)*|dylib|dll|exe|pdb|rlib|rmeta|gch|gcda|gcno|wasm|class|jar|war|beam|py[co]"
    r"|whl|egg|tsbuildinfo|(js|css|ts)\.map)|\.(coverage(\..*)?|eslintcache|stylelintcache)"
    r"|test\.log|lcov\.info|(coverage|clover|junit)\.xml|coverage(-final\.json|\.out)|\.last-run\.json|.*-\d+(\.\w+)+\.tar\.gz"
)
_OF_BUILD_TOOLS = lazy(
    r"(.*/)?((\.fingerprint|incremental|_?deps|\.deps|\.libs|\.cmake|Testing|meson-\w+|maven-\w+|surefire-reports"
    r"|(test-)?classes|generated-(test-)?sources|(debug|release)/build|[^/]*(\.p|\.dSYM|_autogen))/.*"
    r"|Makefile|[^/]*\.(cmake|ninja|pch)|\.ninja_\w+|compile_commands\.json|config\.log|libtool|stamp-h\d|\.cargo-[\w-]*lock)"
)
"""What Cargo, CMake, Ninja, Meson, Maven and autotools keep in a build's folder, as a path from that folder."""
EXECUTABLE_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
"""Linux's, and macOS's for one processor or several."""
_BUNDLED = lazy(r".*\.([cm]?js|d\.[cm]?ts|css)|index\.html|__init__\.py|.*\.(class|dll)")
_ASSET = lazy(
    r".*\.([cm]?js|[cm]?ts|css|html|pyi?|typed|map|json|xml|txt|md|svg|png|jpe?g|gif|webp|avif|ico|woff2?|[ot]tf|eot"
    r"|webmanifest|properties|cache|props|targets|MF|bin)|LICENSE|_headers|_redirects|\.nojekyll|CNAME"
)
_LEFT_BY_TOOLS = lazy(r"\.\w*cache|\.DS_Store|coverage\.json|.*\.(log|pid|tmp|sw[op])")
_EMPTY_MARKERS = (".gitignore", ".gitkeep", ".keep", ".DS_Store")


def folder_kind(folder: str, root: str) -> FolderKind:
    """For an ignored folder. Those above it count too, since rules such as `dist/*` ignore only a folder's content."""
    kind: FolderKind = "data"
    path = root
    for name in folder[len(root) + 1 :].split("/"):
        path = f"{path}/{name}"
        if _holds_any(path, DEPENDENCY_MARKERS) or (path == folder and name in _DEPENDENCY_NAMES):
            return "dependencies"
        if _is_built_name(name) or _holds_any(path, BUILD_MARKERS):
            return "built"
        if name == "cache" and kind == "ambiguous":
            return "built"
        if is_ambiguous_name(name):
            kind = "ambiguous"
    return kind


def kind_in_place(folder: str, root: str, home: str) -> FolderKind:
    """Like `folder_kind`, but a name such as `vendor` means nothing inside another ignored folder."""
    kind, parent = folder_kind(folder, root), os.path.dirname(folder)
    is_by_name_alone = kind == "dependencies" and kind_by_name(folder, is_highest=False) != "dependencies"
    if is_by_name_alone and parent != root and is_ignored(any_file_in(parent), root, home):
        return folder_kind(parent, root)
    return kind


def kind_by_name(folder: str, *, is_highest: bool) -> FolderKind:
    """For an ignored folder, whatever lies above it. A name such as `vendor` counts only for the highest one."""
    name = os.path.basename(folder)
    if name in PACKAGE_FOLDERS or (is_highest and name in _DEPENDENCY_NAMES) or _holds_any(folder, DEPENDENCY_MARKERS):
        return "dependencies"
    if _is_built_name(name):
        return "built"
    return "data"


def is_tools_ignore_file(path: str) -> bool:
    """Whether this is the `.gitignore` with which a tool has its own folder ignored, as in `.venv`."""
    folder, name = os.path.split(path)
    folder_name = os.path.basename(folder)
    return name == ".gitignore" and (folder_name in TOOL_FOLDERS or bool(_BUILT_FOLDER.fullmatch(folder_name)))


def marked_folders(paths: Iterable[str]) -> set[str]:
    """The folders of those paths that are a build tool's marker."""
    return {os.path.dirname(path) for path in paths if os.path.basename(path) in BUILD_MARKERS}


def is_ambiguous_name(name: str) -> bool:
    return name in BUILDS or bool(_AMBIGUOUS_FOLDER.fullmatch(name))


def is_compiled(path: str) -> bool:
    """Whether this file is a compiler's or a tool's product, wherever it lies."""
    if _COMPILED.fullmatch(os.path.basename(path)):
        return not path.endswith(".obj") or _starts_with(path, (b"\x64\x86", b"\x4c\x01"))  # or else a 3D model
    return os.access(path, os.X_OK) and _starts_with(path, EXECUTABLE_STARTS)


def is_builds_own(path: str, top: str) -> bool:
    """For a file in the folder `top`, which holds a build's marker. People keep notes and results in those too."""
    inside = path[len(top) + 1 :]
    *folders, name = inside.split("/")
    if any(each in DEPENDENCIES or _is_built_name(each) for each in folders):
        return True
    return (
        name in BUILD_MARKERS or name in _EMPTY_MARKERS or bool(_OF_BUILD_TOOLS.fullmatch(inside)) or is_compiled(path)
    )


def is_kept_in_build(path: str, root: str) -> bool:
    """Whether it lies in a folder that only a marker makes a build's, and is not known as that build's own."""
    folder = root
    for name in path[len(root) + 1 :].split("/")[:-1]:
        folder = f"{folder}/{name}"
        if _is_built_name(name):
            return False
        if _holds_any(folder, BUILD_MARKERS):
            return not is_builds_own(path, folder)
    return False


def is_object_file(path: str) -> bool:
    """Whether it is a compiler's product even where git does not ignore it."""
    return path.endswith((".o", ".pyc", ".class"))


def is_by_product(path: str) -> bool:
    """For an ignored file: whether compilers, test runners or editors leave such a file beside the sources."""
    *folders, name = path.split("/")
    return not GENERATED.isdisjoint(folders) or bool(_COMPILED.fullmatch(name) or _LEFT_BY_TOOLS.fullmatch(name))


def not_built(files: Sequence[str]) -> list[str]:
    """Of an ambiguous folder's files. Images, JSON and text pass for built only as part of a bundle or a package."""
    names = [os.path.basename(path) for path in files]
    is_bundle = any(map(_BUNDLED.fullmatch, names))
    return [
        path
        for path, name in zip(files, names, strict=True)
        if not (name in _EMPTY_MARKERS or (is_bundle and _ASSET.fullmatch(name)) or is_compiled(path))
    ]


def _is_built_name(name: str) -> bool:
    return (name in TOOL_FOLDERS and name not in DEPENDENCIES) or bool(_BUILT_FOLDER.fullmatch(name))


def _holds_any(folder: str, names: Sequence[str]) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in names)


def _starts_with(path: str, starts: tuple[bytes, ...]) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(4).startswith(starts)
    except OSError:
        return False
