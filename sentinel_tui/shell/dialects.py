"""What zsh, or dash as `sh`, reads differently from bash. Sentinel grades as bash, so all of it is opaque."""

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.syntax import Part, Redirect, Text, Unreadable

ZSH_BUILTINS = frozenset(
    "autoload bindkey bye chdir disable end float foreach functions getln integer limit nocorrect noglob print private"
    " pushln r rehash repeat sched unfunction unhash unlimit unsetopt vared zcompile zformat zle zmv zparseopts"
    " zregexparse zstyle".split()
)
ZSH_VARIABLE = lazy(
    r"ARGV0|STTY|TMPPREFIX|USERNAME|E?GID|MODULE_PATH|FPATH|(module_|man|mail)path|options|commands|functions|dirstack"
    r"|(dis_)?[gs]?aliases|nameddirs|histchars|HISTCHARS|\w+_functions"
)
"""Setting one changes how zsh runs the rest."""
ZSH_NUMBER = lazy(
    r"COLUMNS|LINES|SHLVL|HISTSIZE|SAVEHIST|KEYTIMEOUT|LISTMAX|LOGCHECK|ERRNO|TRY_BLOCK_\w+|ZLE_RPROMPT_INDENT"
)
"""zsh evaluates what these are given as arithmetic, which can run a command."""
NOT_IN_DASH = lazy(
    r"""&>|>&\s*[^\s\d-]|\$['"]|\[\[|(?<!\$)\(\(|\bfunction\b|<<<|[<>]\(|\|&|\w\+=|\w=\(|\[\^|(?<!\$)\{[^\s{}]*(,|\.\.)[^\s{}]*\}"""
)
AFTER_A_NAME = lazy(r":(?:[aAcehlPqQrtu&]|[gfw]*s[^\s\"]|[gfwFW]+[aAcehlPqQrtu&\d])")
"""zsh's modifiers, as in `$file:h`."""
AFTER_A_DOLLAR = lazy(r"[=~^+]+[\w{(@*]|#[A-Za-z_@*]")

_COMMAND_PATH = lazy(r"(?:^|[{,])=[^=~,}]")
_NUMBER_RANGE = lazy(r"\d*-\d*>")


def check_word(parts: list[Part]) -> None:
    """zsh turns `=name` into the path of the program `name`, and follows links for `***/`."""
    start = "".join(_outline(part) for part in parts[:4])
    if "=" in start and _COMMAND_PATH.search(start):
        raise Unreadable("zsh reads a word that starts with `=` as a program's path")
    if any(isinstance(part, Text) and not part.quoted and "***/" in part.text for part in parts):
        raise Unreadable("zsh follows links for `***/`")


def check_operator(operator: str, text: str, at: int) -> None:
    """`at` is just past a redirection's operator."""
    if ">" in operator and text.startswith("!", at):
        raise Unreadable(f"zsh reads `{operator}!` as one operator")
    if operator == "<" and _NUMBER_RANGE.match(text, at):
        raise Unreadable("zsh reads `<…-…>` as a pattern for numbers")


def check_redirections(redirects: list[Redirect], *, is_piped: bool = False) -> None:
    """Where bash keeps the last input or output, zsh uses them all."""
    inputs = [each for each in redirects if each.operator[0] == "<" and each.descriptor in ("", "0")]
    if len(inputs) + int(is_piped) > 1:
        raise Unreadable("zsh would feed a command both of its inputs")
    files = [
        each for each in redirects if each.operator in (">", ">>", ">|", "&>", "&>>") and each.target != "/dev/null"
    ]
    descriptors = [each.descriptor or "1" for each in files]
    if len(set(descriptors)) < len(descriptors):
        raise Unreadable("zsh would write one output to several files")


def _outline(part: Part) -> str:
    if not isinstance(part, Text):
        return "x"
    if part.quoted:
        return "x" * len(part.text[:1])
    return part.text
