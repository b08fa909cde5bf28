"""Makes each file-changing call on each awkward path, in the working folder. Prints every result and its effect."""

import ctypes
import errno
import os
import shutil
import socket
import stat
import sys

libc = ctypes.CDLL(None, use_errno=True)
HERE, NO_FOLLOW, FOLLOW, EMPTY_PATH = -100, 0x100, 0x400, 0x1000
TOP, READ_ONLY = os.getcwd(), sys.argv[1]
PATHS = [
    *("file", "file/", "file/x", "absent", "absent/", "absent/x", "", ".", "..", "/", "x" * 300, "a/" * 3000),
    *("empty", "empty/", "empty/.", "full", "full/..", "full/../file", "full//inner", "../cases/file", "\udcff\n"),
    *("to_file", "to_file/", "to_folder", "to_folder/", "to_folder/new", "to_folder/../file", "dangling", "dangling/"),
    *("loop", "loop/x", "absolute", "locked/inner", "locked/new", "unwritable", "unreadable", "twin"),
    *(f"{TOP}/cases/file", f"/../..{TOP}/cases/new", "/proc/self/cwd/file", "/proc/thread-self/cwd/new"),
    *("/dev/fd/50", "/proc/self/fd/51/inner", "/proc/self/fd/99", f"/proc/1/root{TOP}/cases/file"),
    *(f"{READ_ONLY}/file", f"{READ_ONLY}/new", READ_ONLY),
]


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")


def opening(flags):
    def call(path):
        descriptor = os.open(path, flags, 0o767)
        try:
            if flags & (os.O_WRONLY | os.O_RDWR):
                os.write(descriptor, b"w")
            return os.get_blocking(descriptor), os.get_inheritable(descriptor)
        finally:
            os.close(descriptor)

    return call


def on_descriptor(change):
    def call(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            change(descriptor)
        finally:
            os.close(descriptor)

    return call


def renaming(flags, source=None, target=None):
    return lambda path: checked(
        libc.renameat2(HERE, os.fsencode(source or path), HERE, os.fsencode(target or path), flags)
    )


def link_unnamed(path):
    descriptor = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666)
    try:
        checked(libc.linkat(HERE, b"/proc/self/fd/%d" % descriptor, HERE, os.fsencode(path), FOLLOW))
        os.write(descriptor, b"late")
        os.fchmod(descriptor, 0o604)
    finally:
        os.close(descriptor)


def bind(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path or "named")
        return listener.getsockname()


CALLS = {
    "read": opening(os.O_RDONLY),
    "write": opening(os.O_WRONLY),
    "create": opening(os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "append": opening(os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK),
    "exclusive": opening(os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "no follow": opening(os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW),
    "lock file": opening(os.O_RDONLY | os.O_CREAT),
    "unnamed": opening(os.O_WRONLY | os.O_TMPFILE),
    "link unnamed": link_unnamed,
    "mkdir": os.mkdir,
    "mkdir at": lambda path: os.mkdir(path, 0o1777, dir_fd=51),
    "mkdir at a file": lambda path: os.mkdir(path, dir_fd=50),
    "mkdir at nothing": lambda path: os.mkdir(path, dir_fd=99),
    "rmdir": os.rmdir,
    "unlink": os.unlink,
    "mkfifo": os.mkfifo,
    "device": lambda path: os.mknod(path, stat.S_IFCHR | 0o600, os.makedev(1, 3)),
    "symlink": lambda path: os.symlink("target", path),
    "link from": lambda path: os.link(path, "linked", follow_symlinks=False),
    "link through": lambda path: checked(libc.linkat(HERE, os.fsencode(path), HERE, b"linked", FOLLOW)),
    "link to": lambda path: os.link("file", path),
    "rename from": renaming(0, target="renamed"),
    "rename a file to": renaming(0, source="file"),
    "rename a folder to": renaming(0, source="full"),
    "rename to itself": renaming(0),
    "rename without replacing": renaming(1, source="file"),
    "exchange": renaming(2, source="full"),
    "truncate": lambda path: os.truncate(path, 2),
    "chmod": lambda path: os.chmod(path, 0o751),
    "fchmod": on_descriptor(lambda descriptor: os.fchmod(descriptor, 0o751)),
    "chown": lambda path: os.chown(path, os.getuid(), -1),
    "chown to another": lambda path: os.lchown(path, 4321, -1),
    "utime": lambda path: os.utime(path, ns=(5, 7)),
    "lutime": lambda path: os.utime(path, ns=(5, 7), follow_symlinks=False),
    "futime": on_descriptor(lambda descriptor: os.utime(descriptor, ns=(5, 7))),
    "setxattr": lambda path: (os.setxattr(path, "user.a", b"1"), os.getxattr(path, "user.a")),
    "removexattr": lambda path: os.removexattr(path, "user.a", follow_symlinks=False),
    "bind": bind,
}


def reset():
    os.chdir(TOP)
    os.chmod(TOP, 0o755)
    for folder, names, _ in os.walk("cases"):
        for name in names:
            if not os.path.islink(f"{folder}/{name}"):
                os.chmod(f"{folder}/{name}", 0o700)
    shutil.rmtree("cases", ignore_errors=True)
    for folder in ("empty", "full", "locked"):
        os.makedirs(f"cases/{folder}")
    os.chdir("cases")
    for name in ("file", "full/inner", "locked/inner", "unwritable", "unreadable"):
        with open(name, "w") as file:
            file.write("content")
    links = {"to_file": "file", "to_folder": "full", "dangling": "gone", "loop": "loop"}
    for name, target in {**links, "absolute": f"{TOP}/cases/file"}.items():
        os.symlink(target, name)
    os.link("full/inner", "twin")
    for name, mode in {"locked": 0o500, "unwritable": 0o400, "unreadable": 0o200}.items():
        os.chmod(name, mode)
    for number, name in ((50, "file"), (51, "full")):
        descriptor = os.open(name, os.O_RDONLY)
        os.dup2(descriptor, number)
        os.close(descriptor)


def state():
    found = set()
    for folder, folders, files in os.walk(f"{TOP}/cases"):
        for path in (folder, *(f"{folder}/{name}" for name in folders + files)):
            status = os.lstat(path)
            size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            found.add((path.removeprefix(TOP), oct(status.st_mode), size, status.st_nlink, status.st_mtime_ns == 7))
    return found


os.umask(0o026)
reset()
fresh = state()
for name, call in CALLS.items():
    for path in PATHS:
        try:
            result = call(path)
        except OSError as error:
            result = errno.errorcode.get(error.errno)
        if name in ("unlink", "rmdir") and path == "/dev/fd/50" and result:
            result = "fails"  # The error depends on whether the folder is the caller's own.
        changed = sorted(state() ^ fresh)
        print(ascii((name, path[-60:], result, changed)))
        if changed or name == "setxattr":
            reset()
