"""The roles for what goes over the network: hosts, request bodies and uploads."""

import re

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.languages import graphql_mutations
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.roles.paths import SEARCHES
from sentinel_tui.shell.segment_builder import without_password

SCHEME = lazy(r"([A-Za-z][\w+.-]*)://")
# Docker, Kubernetes, Vault, Consul, search engines and debuggers obey whoever reaches their port.
_SERVICE_PORT = lazy(r":(237[569]|6443|8001|8200|8500|9200|922[29]|6379|5984|10250)$")


def as_url(call: ProgramCall, value: str, flag: str) -> None:
    scheme = SCHEME.match(value)
    if value.lower().startswith("file:") or re.match(r"[^/{\[]*+[{\[].*[,-]", value):
        call.builder.inline = "It may read local files through a URL."
        call.touch(re.sub(r"(?i)^file:(//[^/]*)?", "", value), "read")
        return
    if scheme:
        start = scheme.end()
    else:
        start = 0
    authority = re.split(r"[/?#]", value[start:], maxsplit=1)[0]
    is_web = scheme is None or scheme[1].lower() in ("http", "https")
    host = authority
    if "@" in authority[:2000]:
        host = re.sub(r":[^@\\]{0,1000}+@", "@", authority)
    local = re.fullmatch(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d{1,5}))?", host)
    if local is None:
        call.builder.ports.append(0)
    elif local[1]:
        call.builder.ports.append(int(local[1]))
    elif value.startswith("https"):
        call.builder.ports.append(443)
    else:
        call.builder.ports.append(80)
    if is_web and not _SERVICE_PORT.search(host):
        if host.startswith("127.0.0.1:"):
            host = host.replace("127.0.0.1", "localhost")
        host = re.sub(r":[\d\0]+$", "", host)
    if is_web or not scheme:
        call.builder.keep(host, flag)
    else:
        call.builder.keep(scheme[0] + host, flag)


def as_endpoint(call: ProgramCall, value: str, flag: str) -> None:
    if SCHEME.match(value):
        as_url(call, value, flag)


def as_credential(call: ProgramCall, value: str, flag: str) -> None:
    call.builder.flags.add(flag)


def as_upload(call: ProgramCall, value: str, flag: str) -> None:
    if re.search(r"[{\[]", value):
        call.builder.inline = "It expands a pattern of its own into the files that it sends."
    call.touch(value, "read")
    call.builder.flags.add(flag)


def as_remote(call: ProgramCall, value: str, flag: str) -> None:
    """`host:path`, or a local path that is read, or written if it comes last."""
    if re.match(r"[^/]+:", value):
        call.builder.keep(without_password(value), flag)
    elif value is call.arguments.operands[-1]:
        call.touch(value, "write")
        call.builder.inline = "It may write any file beneath its last operand."
    else:
        call.touch(value, "search", SEARCHES["links"])


def as_data(call: ProgramCall, value: str, flag: str) -> None:
    """A request's body: text, or files after `@` or `<`. Sending a file is a shape of its own."""
    name = r"[\w.\[\]-]*+"
    if flag in ("-F", "--form", "--field", "--data-urlencode"):
        name = r"[^=@]*+"
    sent = re.match(rf'{name}=?[@<]"?([^;"]+)', value)
    names = []
    if sent:
        names = [sent[1], *sent[1].split(",")[:20]]
    names += re.findall(r"(?i);\s?headers=[@<]\"?([^;\"]+)", value)
    for each in dict.fromkeys(names):
        call.touch(each, "read")
    if names:
        call.builder.keep("@file", flag)
    else:
        call.builder.flags.add(flag)


def as_field(call: ProgramCall, value: str, flag: str) -> None:
    """As `data`, for a flag that alone changes nothing, such as a header."""
    if re.match(r"([^=@]++=)?@", value):
        as_data(call, value, flag)
    elif re.match(r"(?i)x-(http-)?method", value):
        call.builder.keep(value, flag)


def as_graphql(call: ProgramCall, value: str, flag: str) -> None:
    """As `field`, and the mutations of the one named `query` are in the shape."""
    builder = call.builder
    as_field(call, value, flag)
    if not value.startswith("query=") or not re.search(r"\bmutation\b", value):
        return
    names = graphql_mutations(value.removeprefix("query="))
    if not names:
        builder.inline = "Its GraphQL may change something."
    builder.literals += sorted(set(names))
    if any(name.startswith("delete") for name in names) or re.search(r"\bforce\s*:", value):
        builder.raise_to("destroy", "Its GraphQL deletes or overwrites something.")
