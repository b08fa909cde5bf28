"""Each machine is a folder that holds the files which its kernel and distribution would show."""

import pytest

from sentinel_tui.sandbox.advice import Machine, sandbox_fixes, tracing_fixes, why_bubblewrap_failed
from tests.support.repo import write_files

REFUSED = why_bubblewrap_failed("bwrap: setting up uid map: Permission denied\n")
RESTRICTED = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
JAMMY = {"etc/os-release": 'NAME="Ubuntu"\nPRETTY_NAME="Ubuntu 22.04.5 LTS"\n'}
WSL2 = JAMMY | {"proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2\n"}
MASKED = {"proc/self/mounts": "proc /proc proc rw 0 0\ntmpfs /proc/kcore tmpfs rw 0 0\n"}
FILTERED = {"proc/self/status": "Name:\tpython\nSeccomp:\t2\n"}
OLD_KERNEL = "Writes cannot be traced: that needs Linux 5.19 or later."
BUSY = "Writes cannot be traced: another program already listens to this one's system calls."


@pytest.fixture
def advice(tmp_path):
    def give(fixes, why, files):
        write_files(tmp_path, files)
        return "\n".join(line for fix in fixes(why, Machine(tmp_path)) for line in (fix.text, *fix.commands))

    return give


@pytest.mark.parametrize(
    ("fixes", "why", "files", "said", "unsaid"),
    [
        (sandbox_fixes, why_bubblewrap_failed("Unknown option --size"), JAMMY, "/usr/local/bin", "install bubblewrap"),
        (sandbox_fixes, REFUSED, RESTRICTED, "apparmor_parser -r /etc/apparmor.d/", "sysctl"),
        (sandbox_fixes, REFUSED, {"proc/sys/user/max_user_namespaces": "0\n"}, "/etc/sysctl.d/", "userns_clone"),
        (sandbox_fixes, REFUSED, {"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft"}, "--set-version", "sudo"),
        (sandbox_fixes, REFUSED, {".dockerenv": "", **RESTRICTED}, "On the host: AppArmor", "\nsudo"),
        (tracing_fixes, OLD_KERNEL, JAMMY, "linux-generic-hwe-22.04", "wsl"),
        (tracing_fixes, OLD_KERNEL, WSL2, "wsl --update", "hwe"),
        (tracing_fixes, BUSY, WSL2, "networkingMode=nat", "--update"),
    ],
)
def test_a_machine_gets_its_own_fix_and_no_wider_one(advice, fixes, why, files, said, unsaid):
    text = advice(fixes, why, files)
    assert said in text and unsaid not in text


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (
            {".dockerenv": "", "proc/self/attr/current": "docker-default (enforce)\n", **FILTERED, **MASKED},
            ["seccomp=unconfined.", "apparmor=unconfined.", "systempaths=unconfined."],
        ),
        ({".dockerenv": "", "proc/self/attr/current": "unconfined\n", **MASKED}, ["systempaths=unconfined."]),
        (
            {"run/.containerenv": "", "proc/self/attr/current": "system_u:system_r:container_t:s0\0"}
            | FILTERED
            | MASKED,
            ["label=disable.", "'unmask=/proc/*'."],
        ),
    ],
)
def test_a_container_is_told_to_drop_only_what_is_in_the_way(advice, files, options):
    assert [part.split()[0] for part in advice(sandbox_fixes, REFUSED, files).split("--security-opt ")[1:]] == options


def test_a_failure_with_no_known_cause_gets_no_guess(advice):
    assert advice(sandbox_fixes, REFUSED, {"proc/sys/user/max_user_namespaces": "15000\n"}) == ""
