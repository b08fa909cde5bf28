"""The blast radius of a change to a CI file."""

import re
from typing import Any

from sentinel_tui.policy.radius.documents import NotParsed, items, load, pairs, table
from sentinel_tui.policy.radius.effects import listed

Facts = dict[str, dict[str, Any]]
"""For each topic, its entries by name. Two versions of an entry are compared by value."""

_TOPICS = ("Triggers", "Permissions", "Secrets", "Third-party", "Jobs", "Settings")
_TRIGGERS = ("trigger", "pr", "schedules", "workflow", "workflows", "branches")
_NOT_JOBS = frozenset(
    "stages variables default include image services cache before_script after_script spec workflow".split()
)
_WITH_SECRETS = ("pull_request_target", "workflow_run", "issue_comment")
_SECRET = re.compile(
    r"""\bsecrets(?:\.|\[['"])([\w-]+)|\b(toJSON\(\s*secrets\s*\)|secrets: *inherit)"""
    r"""|credentials(?:Id:|\() *['"]([^'"\n]+)"""
    r"|\$[{(]?((?=\w{0,80}(?:TOKEN|SECRET|PASSWORD|_KEY))\w+)",
    re.IGNORECASE,
)
_PINNED = re.compile(r"[@#]([0-9a-f]{40}|sha256:[0-9a-f]{64})$")


def pipeline_radius(path: str, before: str | None, after: str | None) -> list[str]:
    """None is no file."""
    if before is None:
        findings = ["A new CI file."]
    else:
        findings = []
        if after is None:
            findings = ["Deletes a CI file."]
    try:
        old = _facts(path, before or "")
    except NotParsed:
        old = _facts(path, "")
        findings.append("The old text does not parse, so all counts as added.")
    try:
        new = _facts(path, after or "")
    except NotParsed as error:
        findings.append(f"Not parsed, so only its secrets were looked for: {error}.")
        new = {**old, "Secrets": _secrets(after or "")}
    for topic in _TOPICS:
        was, now = old[topic], new[topic]
        changes = {
            "added": [name for name in now if name not in was],
            "changed": [name for name in now if name in was and was[name] != now[name]],
            "removed": [name for name in was if name not in now],
        }
        findings += [f"{topic} {verb}: {listed(names)}" for verb, names in changes.items() if names]
    return findings or ["No change was found to its triggers, jobs, permissions, secrets or third-party code."]


def pipeline_summary(path: str, text: str) -> list[str]:
    """What the file holds, where no change is known."""
    return [re.sub(r"^([\w-]+) added:", r"\1:", each) for each in pipeline_radius(path, "", text)]


def _facts(path: str, text: str) -> Facts:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    facts: Facts = {topic: {} for topic in _TOPICS}
    facts["Secrets"] = _secrets(text)
    if path.lower().endswith((".yml", ".yaml")):
        document = load(text)
        facts["Triggers"] = _triggers(document)
        facts["Jobs"] = _jobs(document, is_gitlab="gitlab" in path.lower())
        facts["Permissions"] = _permissions(document, facts["Jobs"])
        told = {"on", "name", "jobs", "steps", "runs", "pipelines", "permissions", *_TRIGGERS, *facts["Jobs"]}
        facts["Settings"] = {key: value for key, value in document.items() if key not in told}
        for key, value in pairs(document):
            facts["Third-party"] |= dict.fromkeys(_third_party(key, value))
            if key in ("secrets", "context", "group") and value != "inherit" and (key != "group" or "azure" in path):
                if isinstance(value, dict):
                    names = list(value)
                else:
                    names = items(value)
                facts["Secrets"] |= {each if key == "secrets" else f"{key} {each}": None for each in map(str, names)}
    elif "jenkinsfile" in path.lower():
        _, *stages = re.split(r"""\bstage *\( *['"]([^'"\n]+)""", text)
        facts["Jobs"] = dict(zip(stages[::2], (each.split() for each in stages[1::2]), strict=True))
        facts["Triggers"] = dict.fromkeys(re.findall(r"\b(?:cron|pollSCM|upstream|githubPush)\([^)\n]{0,99}\)", text))
        libraries = re.findall(r"""(?:@Library\(|\blibrary\(? *)['"]([^'"\n]+)""", text)
        facts["Third-party"] = dict.fromkeys(map(_pinning, libraries))
    elif text:
        raise NotParsed("it is neither YAML nor a Jenkinsfile")
    return facts


def _secrets(text: str) -> dict[str, Any]:
    return {
        name or ("all of them" if whole else one or variable): None
        for name, whole, one, variable in _SECRET.findall(text)
    }


def _triggers(document: dict[str, Any]) -> dict[str, Any]:
    on = document.get("on")
    events = table(on) or dict.fromkeys(map(str, items(on)), "")
    triggers = {}
    for name, value in events.items():
        if name in _WITH_SECRETS:
            triggers[f"{name} (runs with secrets)"] = value
        else:
            triggers[name] = value
    triggers |= {key: document[key] for key in _TRIGGERS if key in document}
    return triggers | {key: list(table(value)) for key, value in table(document.get("pipelines")).items()}


def _jobs(document: dict[str, Any], *, is_gitlab: bool) -> dict[str, Any]:
    if is_gitlab:
        return {key: value for key, value in document.items() if key not in _NOT_JOBS and isinstance(value, dict)}
    jobs = table(document.get("jobs"))
    if jobs and "include" not in jobs:
        return jobs
    named: dict[str, list[Any]] = {}
    for key, value in pairs(document):
        is_top = value is document.get("steps") or value is table(document.get("runs")).get("steps")
        holds_jobs = is_top or key in ("step", "include") or (key == "jobs" and isinstance(value, list))
        if holds_jobs:
            for job in items(value):
                names = (table(job).get(each) for each in ("job", "deployment", "label", "name", "stage", "key"))
                named.setdefault(str(next(filter(None, names), "(unnamed)")), []).append(job)
    return named


def _permissions(document: dict[str, Any], jobs: dict[str, Any]) -> dict[str, Any]:
    found = []
    for where, holder in [("", document), *((f" (job {name})", table(job)) for name, job in jobs.items())]:
        given = holder.get("permissions")
        scopes = [f"{scope}: {level}" for scope, level in table(given).items()]
        if not scopes and given is not None:
            scopes = [str(given or "none")]
        found += [each + where for each in scopes]
        if "id_tokens" in holder:
            found.append(f"id_tokens{where}")
    return dict.fromkeys(found)


def _third_party(key: str, value: Any) -> list[str]:
    names: list[Any] = []
    if key in ("uses", "pipe", "task"):
        names = [value]
    elif key == "orbs":
        names = list(table(value).values())
    elif key == "plugins":
        names = [name for each in items(value) for name in (table(each) or [each])]
    elif key in ("include", "import"):
        sources = ("remote", "component", "project", "source")
        names = [table(each).get(source) for each in items(value) for source in sources]
        names += [each for each in items(value) if isinstance(each, str) and "://" in each]
    return [_pinning(name) for name in names if isinstance(name, str) and name and not name.startswith("./")]


def _pinning(name: str) -> str:
    if _PINNED.search(name):
        return f"{_PINNED.sub('', name)}@{name.rpartition('@')[2][-40:][:7]} (pinned)"
    return f"{name} (not pinned)"
