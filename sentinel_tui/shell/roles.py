"""What each role of an operand or a flag's value adds to a segment: paths, shape words, or doubt."""

import os
import re
from pathlib import Path

from msgspec import structs

from sentinel_tui.shell import languages
from sentinel_tui.shell.arguments import Arguments, role_at
from sentinel_tui.shell.draft import Draft, quoted, without_password
from sentinel_tui.shell.files import GLOB, Files
from sentinel_tui.shell.places import Places, within
from sentinel_tui.shell.programs import SWITCHES, Catalogue
from sentinel_tui.shell.reading import Access, Search, Touch
from sentinel_tui.shell.transfers import TRANSFERS, read_transfer
from sentinel_tui.shell.values import Matched, Unknown, Value, is_number

MOST_LEADING_WORDS = 2
LARGEST_PATCH = 2_000_000
COMPUTED = "One of its arguments is only known at run time."
BULK_DELETE = "It deletes every file that a pattern or a search finds."

_SEARCHES = {
    "all": Search(),
    "links": Search(follows_links=True),
    "visible": Search(hidden=False, ignored=False),
    "unignored": Search(ignored=False),
    "tracked": Search(untracked=False),
}
_ACCESSES: dict[str, Access] = {
    "list": "list",
    "read": "read",
    "write": "write",
    "build": "write",
    "mode": "write",
    "mkdir": "mkdir",
}
_WRITES = ("write", "change", "mode")
_CHECKS = {
    "sed": languages.sed_only_edits_its_stream,
    "awk": languages.awk_only_prints,
    "jq": languages.jq_only_filters,
}
_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")
_HOST = re.compile(r"([\w.-]+@)?([\w.-]+\.(com|org|net|io|dev|app|ai|co|cloud|internal)|\d+(\.\d+){3})(?![\w.-])")
_PATH = re.compile(r"[/~.].*|[^\s@=][^\s=]*(/\S*|\.[A-Za-z]\w{0,7}(:\S*)?)", re.DOTALL)
_IDENTIFIER = re.compile(r"[0-9a-f]{7,}|[0-9a-f-]{36}|[\d.]+[a-z]{0,2}")
_FREE = ("auto", "filter", "path", "change")
_NAMES_CODE = re.compile(
    r"^-\w$|exec|require|plugin|pre(load)?$|command|cmd|script|import|loader|eval|hook|editor|pager|program|bin|module"
)
_NAMES_TEXT = re.compile(r"(filter|pattern|query|search|text|note|reason|comment|summary|prompt|label|commit|-id)s?$")
_NAMES_TARGET = re.compile(
    r"env|target|stag|prod|live|profile|context|host|region|account|cluster|namespace|project|app\b|branch|remote|ref\b"
    r"|mode|action|method|op\b|db\b|database|table|user|role|repo|to\b|dest|all\b|true|false|yes|\b(rm|delete|drop)\b"
)
_DELETED_BY_PATCH = re.compile(
    r"^--- (.*)\n\+\+\+ /dev/null|^rename from (.*)|^diff --git \S+ (.*)\ndeleted file", re.MULTILINE
)
_CODE_FILE = re.compile(r"\.(py|sh|[cm]?[jt]s|rb|pl|php|lua|so|dylib)$")
# Docker, Kubernetes, Vault, Consul, search engines and debuggers obey whoever reaches their port.
_SERVICE_PORT = re.compile(r":(237[569]|6443|8001|8200|8500|9200|922[29]|6379|5984|10250)$")
_CODE = re.compile(r"[;|&`<>\n]|\$\(|\w\(")


class Roles:
    def __init__(self, draft: Draft, arguments: Arguments, places: Places, files: Files, catalogue: Catalogue) -> None:
        self._draft = draft
        self._arguments = arguments
        self._program = arguments.program
        self._places = places
        self._files = files
        self._catalogue = catalogue

    def apply_all(self) -> None:
        arguments, program, draft = self._arguments, self._program, self._draft
        # A flag that changes folder counts for every path, wherever it stands.
        for flag in arguments.flags:
            if flag.role == "folder" and flag.value is not None:
                self._change_folder(flag.value)
        for flag in arguments.flags:
            if flag.role == "unknown":
                draft.raise_to("run", f"Sentinel does not know what its flag {flag.name} does.")
            if flag.role in ("keep", "unknown"):
                self._keep_flag(flag.name, flag.value, is_known=flag.role == "keep")
            elif flag.role == "setting" and isinstance(flag.value, str):
                if not re.fullmatch(flag.keep, flag.value):
                    draft.raise_to("run", f"Its {flag.name} may name a program to run.")
                    self._as_word(flag.value, flag.name)
            elif flag.role not in SWITCHES and flag.value is not None:
                self.apply(flag.role, flag.value, flag.name)
        operands = arguments.operands
        if program.operands[0] in TRANSFERS:
            read_transfer(program.operands[0], arguments, draft, self._files)
            return
        for position, operand in enumerate(operands):
            role = role_at(program, position)
            if role == "checkout":
                role = self._checkout_role(position, operand)
            if position in arguments.doubtful:
                self._as_value_of(arguments.doubtful[position], operand)
            elif arguments.has_unknown_flag and role == "text":
                role = "filter"
            if not (role == "auto" and position in arguments.doubtful):
                self.apply(role, operand)
            if isinstance(operand, Unknown) and operand.found and role != program.operands[-1]:
                draft.confusion = COMPUTED
        if program.usual and not operands:
            draft.keep(program.usual)
        if program.implied and len(operands) - len(arguments.doubtful) < len(program.operands):
            self.apply(program.operands[-1], program.implied)
        if program.operands[-1] == "rev" and program.searches == "tracked":
            paths = [each.path for each in draft.touches if each.access == "read" and os.path.lexists(each.path)]
            draft.touches += [Touch(path, "search", _SEARCHES["tracked"]) for path in paths or [self._places.root]]

    def apply(self, role: str, value: Value, flag: str = "") -> None:
        draft = self._draft
        if role in ("text", "pair", "folder", "into", "include", "exclude", "placeholder"):
            return
        if isinstance(value, Unknown):
            self._unknown(role, value, flag)
        elif role in _ACCESSES:
            self._touch(value, _ACCESSES[role], rewrites=role == "write")
        elif role in _CHECKS:
            if not _CHECKS[role](value):
                draft.raise_to("run", f"Its {role} script may write files, read others or run commands.")
                draft.inline = draft.why
        else:
            getattr(self, f"_as_{role}")(value, flag)

    def _unknown(self, role: str, value: Unknown, flag: str) -> None:
        draft = self._draft
        if role in ("delete", "tree"):
            draft.raise_to("destroy", BULK_DELETE)
            draft.touches += [structs.replace(each, access="delete") for each in value.found]
        elif value.found and role in ("list", "read", "search", "path", "staged", "auto", "filter", "rev", *_WRITES):
            draft.touches += [Touch(each.path, "list") if role == "list" else each for each in value.found]
            if role in _WRITES:
                draft.touches += [structs.replace(each, access="write") for each in value.found]
            if role in _WRITES or value.found_in != draft.cwd or self._files.has_made_odd_names():
                draft.confusion = "The files that it works on are only known at run time."
        elif role == "url" and re.match(r"https?://[^/]+/", value.start) and not value.splits:
            self._as_url(value.start, flag)
        elif role in ("data", "field") and re.match(r"[{\[]|[\w\[\]]+=[^@<]|[\w-]+: ", value.start):
            self.apply(role, "", flag)
        elif role == "endpoint" and re.match(r"\w+/", value.start) and not value.splits:
            return
        elif not (value.is_token and role in ("rev", "branch", "filter", "auto")):
            draft.confusion = COMPUTED

    def _checkout_role(self, position: int, operand: Value) -> str:
        """`git checkout` takes a revision, or paths whose changes it discards, or one and then the other."""
        dashes = [int(str(flag.value)) for flag in self._arguments.flags if flag.name == "--" and is_number(flag.value)]
        is_path = position >= dashes[0] if dashes else position > 0
        if not dashes and isinstance(operand, str):
            is_named = os.path.lexists(os.path.join(self._draft.cwd, operand))
            is_path |= is_named or re.search(r"[*?\[]|^[.:/]|\.[a-z]{1,5}$", operand) is not None
        if is_path or (isinstance(operand, Unknown) and not operand.is_token):
            self._draft.shape, self._draft.why = "git restore", "It discards the changes to the files that it names."
            return "tree"
        return "rev"

    def _keep_flag(self, name: str, value: Value | None, *, is_known: bool) -> None:
        self._draft.flags.add(name)
        if isinstance(value, str) and is_known:
            self._as_word(value, name)
        elif value is not None:
            self._as_value_of(name, value)
        elif name[1:2] != "-" and len(name) > 2:
            self._name_if_path(name[2:])

    def _as_value_of(self, flag: str, value: Value) -> None:
        """For a flag that the table does not list, so that its name is all there is to go by."""
        if isinstance(value, Unknown):
            self._unknown("auto", value, flag)
        elif is_number(value):
            return
        elif self._program.operands[-1] not in _FREE or _NAMES_CODE.search(flag) or _CODE_FILE.search(value):
            self._as_word(value, flag)
        elif _NAMES_TEXT.search(flag) or self._is_past_leading_words(flag, value):
            self._as_filter(value, flag)
        else:
            self._as_auto(value, flag)

    def _is_past_leading_words(self, flag: str, value: str) -> bool:
        """Once a subcommand has chosen what runs, a plain value only matters where it says where it acts."""
        has_subcommand = bool(self._arguments.operands) and 0 not in self._arguments.doubtful
        return has_subcommand and bool(re.fullmatch(r"[\w-]+", value)) and not _NAMES_TARGET.search(f"{flag} {value}")

    def _change_folder(self, value: Value) -> None:
        touches = [] if isinstance(value, Unknown) else self._touch(value, "list")
        if len(touches) == 1:
            self._draft.cwd = touches[0].path
        else:
            self._draft.confusion = "The folder that it runs in is only known at run time."

    def _touch(self, path: str, access: Access, search: Search | None = None, *, rewrites: bool = True) -> list[Touch]:
        if path == "" or (path == "-" and (access == "read" or self._program.grade == "reach")):
            return []
        touches = self._files.touches(path, self._draft.cwd, access, search)
        if path.startswith("~/"):
            # Quoted or after `=`, the shell leaves it alone, but many programs do not.
            touches += self._files.touches(self._places.home + path[1:], "/", access, search)
        for touch in touches if access in ("write", "mkdir", "delete") else ():
            self._files.note(touch, rewrites=rewrites)
            if access == "mkdir":
                self._files.made_folders.add(touch.path)
        self._draft.touches += touches
        return touches

    def _name_if_path(self, value: str) -> None:
        for part in re.split(r"[=,:]", value, maxsplit=8):
            if _PATH.fullmatch(part := part.removeprefix("@")) and not part.startswith("//"):
                self._touch(part, "name")

    def _as_search(self, value: str, flag: str) -> None:
        include: list[str] = []
        exclude: list[str] = []
        excludes_files = False
        for each in self._arguments.flags:
            pattern = each.value if isinstance(each.value, str) else ""
            if each.role == "exclude":
                exclude.append(pattern + "/" * ("dir" in each.name))
                excludes_files |= "dir" not in each.name
            elif each.role == "include" and pattern.startswith("!"):
                bare = pattern[1:].removeprefix("**/").removesuffix("/**")
                exclude += [bare, bare.rstrip("/") + "/"] if bare == pattern[1:] else [bare + "/"]
            elif each.role == "include":
                # After a first --exclude, grep reads every file that no pattern names.
                include.append(pattern if pattern and (include or not excludes_files) else "*")
        search = structs.replace(_SEARCHES[self._program.searches], include=tuple(include), exclude=tuple(exclude))
        if value != "-":
            self._touch(value, "search", search)

    def _as_change(self, value: str, flag: str) -> None:
        """Rewritten in place, so read as well."""
        self._touch(value, "read")
        self._touch(value, "write", rewrites=self._program.grade != "run")

    def _as_patch(self, value: str, flag: str) -> None:
        if "\n" not in value:
            self._touch(value, "read")
            path = os.path.join(self._draft.cwd, value)
            is_settled = self._files.rewritten.isdisjoint(self._files.leads_to(value, self._draft.cwd))
            is_small = os.path.isfile(path) and os.path.getsize(path) <= LARGEST_PATCH and os.access(path, os.R_OK)
            value = Path(path).read_text(errors="replace") if is_settled and is_small else ""
        names = re.findall(
            r"(?m)^(?:(?:---|\+\+\+) (?!/dev/null)|(?:rename|copy) (?:from|to) |diff --git \S+ )(.*)", value
        )
        is_unusual = "120000" in value or self._arguments.has_unknown_flag
        if not names or is_unusual or self._draft.cwd != self._places.root or any('"' in name for name in names):
            self._draft.confusion = "The files that it changes are named inside a patch that Sentinel cannot read."
        gone = {"".join(found) for found in _DELETED_BY_PATCH.findall(value)}
        for name in names:
            whole = name.partition("\t")[0].rstrip("\r")
            has_prefix = whole.startswith(("a/", "b/")) and f"rename from {name}" not in value
            for path in (
                {whole[2:]} if has_prefix and f"rename to {name}" not in value else {whole, whole.partition("/")[2]}
            ):
                self._touch(path, "delete" if name in gone else "write")

    def _as_delete(self, value: str, flag: str) -> None:
        if isinstance(value, Matched):
            self._draft.raise_to("destroy", BULK_DELETE)
        self._touch(value, "delete")

    def _as_tree(self, value: str, flag: str) -> None:
        touches = self._touch(value, "write", rewrites=False)
        is_pattern = isinstance(value, Matched) or GLOB.search(value) or value.startswith(":")
        if is_pattern or value.endswith(("/", ".")) or any(self._files.is_folder(each.path) for each in touches):
            self._draft.raise_to("destroy", "It discards the changes to many files at once.")

    def _as_path(self, value: str, flag: str) -> None:
        if value.startswith("-") or _SCHEME.match(value) or re.match(r"[\w.-]+\.(com|org|net|io|dev)/", value):
            self._as_word(value, flag)
            return
        for touch in self._touch(value.partition("::")[0].removeprefix("@"), "name"):
            # Leave to read a folder is no leave to hand it to this program, so the folder joins the shape.
            if not self._places.is_inside(touch.path) and not within(touch.path, self._draft.cwd):
                self._draft.flags.add(f"<{quoted(self._places.shown(self._places.folder_of(touch.path)))}>")

    def _as_filter(self, value: str, flag: str) -> None:
        # A word with no slash may still be a link that leads out of the tree.
        if not re.search(r"[\s|]", value) or os.path.lexists(os.path.join(self._draft.cwd, value)):
            self._as_path(value, flag)

    def _as_auto(self, value: str, flag: str) -> None:
        if _SCHEME.match(value):
            self._as_url(value, flag)
        elif _HOST.match(value) or value.startswith("-"):
            self._as_word(value, flag)
        elif _PATH.fullmatch(value):
            self._as_path(value, flag)
        elif not re.search(r"\s", value):
            # Past the words that choose what runs, one with a digit in it is an id.
            is_id = len(self._draft.literals) >= MOST_LEADING_WORDS and not flag and re.search(r"\d", value)
            if value and not is_number(value) and not is_id and not _IDENTIFIER.fullmatch(value):
                self._as_word(value, flag)
            if value:
                self._touch(value, "name")
        elif languages.sql_grade(value) == "destroy" and re.search(r"(?i)\b(table|database|schema|from)\b", value):
            self._draft.raise_to("destroy", "It is given SQL that drops data.")
        elif _CODE.search(value) or self._catalogue.get(os.path.basename("".join(value.split()[:1]))):
            self._draft.inline = "One of its arguments may be code."

    def _as_word(self, value: str, flag: str) -> None:
        self._name_if_path(value)
        value = without_password(value)
        self._draft.keep(re.sub(r"(?<=/)\d+(?=/|$)", "\0", value) if not _SCHEME.match(value) else value, flag)

    def _as_there(self, value: str, flag: str) -> None:
        """In the shape, and no path of this machine."""
        self._draft.keep(without_password(value), flag)

    def _as_mount(self, value: str, flag: str) -> None:
        self._as_there(value, flag)
        if source := re.search(r"(?:^|\b(?:src|source)=)([/.~][^:,]*)", value):
            self._touch(source[1], "name")

    def _as_tools(self, value: str, flag: str) -> None:
        self._as_word(value, flag)

    def _as_endpoint(self, value: str, flag: str) -> None:
        if _SCHEME.match(value):
            self._as_url(value, flag)

    def _as_credential(self, value: str, flag: str) -> None:
        self._draft.flags.add(flag)

    def _as_upload(self, value: str, flag: str) -> None:
        self._touch(value, "read")
        self._draft.flags.add(flag)

    def _as_remote(self, value: str, flag: str) -> None:
        """`host:path`, or a local path that is read, or written if it comes last."""
        if re.match(r"[^/]+:", value):
            self._draft.keep(without_password(value), flag)
        elif value is self._arguments.operands[-1]:
            self._touch(value, "write")
            self._draft.inline = "It may write any file beneath its last operand."
        else:
            self._touch(value, "search", _SEARCHES["links"])

    def _as_branch(self, value: str, flag: str) -> None:
        """A branch to push. With none named, that is the one checked out."""
        names = [value] if value not in ("HEAD", "@") else self._files.branches(self._draft.cwd)
        for name in filter(re.compile(self._program.keep).search, names):
            self._draft.keep(name, flag)

    def _as_staged(self, value: str, flag: str) -> None:
        """What git is given beneath a folder can later be printed or pushed."""
        self._as_path(value, flag)
        is_pattern = GLOB.search(value) or value.startswith(":")
        forced = any(
            each.name in ("-f", "--force", "-a", "--all") for each in self._arguments.flags if each.role == "keep"
        )
        for folder in [self._places.root] if is_pattern else self._files.leads_to(value, self._draft.cwd):
            if self._files.is_folder(folder):
                self._draft.touches.append(Touch(folder, "search", Search(ignored=forced)))

    def _as_rev(self, value: str, flag: str) -> None:
        if self._program.name in ("git checkout", "git switch"):
            self._files.switched_to.append(value)
        if self._program.keep and re.search(self._program.keep, value):
            self._draft.keep(value, flag)
        _, colon, path = re.sub(r"^:\d(?=:)", "", value).partition(":")
        self._touch(re.sub(r"^\(.*?\)", "", path).lstrip("/!^") if colon else value, "read")

    def _as_url(self, value: str, flag: str) -> None:
        scheme = _SCHEME.match(value)
        if value.lower().startswith("file:") or re.match(r"[^/]*[{\[].*[,-]", value):
            self._draft.inline = "It may read local files through a URL."
            self._touch(re.sub(r"(?i)^file:(//[^/]*)?", "", value), "read")
            return
        authority = re.split(r"[/?#]", value[scheme.end() if scheme else 0 :], maxsplit=1)[0]
        is_web = scheme is None or scheme[1].lower() in ("http", "https")
        host = re.sub(r":[^@\\]*@", "@", authority)
        local = re.fullmatch(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d{1,5}))?", host)
        self._draft.ports.append(int(local[1] or (443 if value.startswith("https") else 80)) if local else 0)
        if is_web and not _SERVICE_PORT.search(host):
            host = re.sub(
                r":[\d\0]+$", "", host.replace("127.0.0.1", "localhost") if host[:10] == "127.0.0.1:" else host
            )
        self._draft.keep(host if is_web or not scheme else scheme[0] + host, flag)

    def _as_data(self, value: str, flag: str) -> None:
        """A request's body: text, or a file after `@` or `<`. Sending a file is a shape of its own."""
        if sent := re.match(r"(?:[\w.\[\]-]*=?)[@<]\"?([^;\"]+)", value):
            self._touch(sent[1], "read")
            self._draft.keep("@file", flag)
        else:
            self._draft.flags.add(flag)

    def _as_field(self, value: str, flag: str) -> None:
        """As `data`, for a flag that alone changes nothing, such as a header."""
        if re.match(r"([\w.\[\]-]+=)?@", value):
            self._as_data(value, flag)

    def _as_file(self, value: str, flag: str) -> None:
        touches = self._touch(value, "read")
        if not touches:
            self._draft.confusion = "It takes its instructions from another command."
        for touch in touches:
            self._draft.files.append(touch.path)
            self._draft.keep(self._places.shown(touch.path), flag)

    def _as_task(self, value: str, flag: str) -> None:
        self._as_word(value, flag)
        if "=" not in value:
            self._draft.tasks.append(value)

    def _as_variable(self, value: str, flag: str) -> None:
        self._draft.touches.append(Touch(value, "variable"))

    def _as_code(self, value: str, flag: str) -> None:
        self._draft.inline = "It runs inline code."

    def _as_shell(self, value: str, flag: str) -> None:
        self._draft.shell_texts.append(value)

    def _as_sql(self, value: str, flag: str) -> None:
        grade = languages.sql_grade(value)
        if grade == "destroy":
            self._draft.raise_to("destroy", "It drops or deletes data.")
        elif grade == "opaque":
            self._draft.inline = "It is more than a plain query."
        else:
            self._draft.flags.add("<query>")
