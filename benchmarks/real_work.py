"""Runs tasks on real projects, alone and under Sentinel, and compares cards, failures, trees and time."""

import re
import subprocess
import sys
from argparse import ArgumentParser
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from textwrap import indent, shorten

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1]))

from realwork.alone import run_alone
from realwork.indexes import Indexes
from realwork.supervised import run_attended, run_unattended
from realwork.tasks import completed, read_tasks
from realwork.twins import Twins

TIME_FACTOR, SECONDS_A_COMMAND = 1.1, 0.02
RECORDS_WORK = re.compile("git (commit|push)|go mod tidy")
BLOCKED = re.compile(
    r"read-only file system|permission denied|operation not permitted|connection refused|network is unreachable"
    r"|could not resolve|no such file or directory|command not found|Sentinel (?:took back|blocked a connection)",
    re.IGNORECASE,
)
"""Signs of a failure whose exit code a pipe or a later command may hide."""


def failed_only_under_sentinel(alone, supervised):
    """The numbers of those steps."""
    numbers = []
    for number, (plain, under) in enumerate(zip(alone, supervised, strict=True)):
        has_new_error = set(BLOCKED.findall(under.output)) - set(BLOCKED.findall(plain.output))
        if plain.ok and (not under.ok or has_new_error):
            numbers.append(number)
    return numbers


def steps_to_retry(task, alone, supervised):
    """What an agent does again after the answers: the steps that failed, and the later ones that record their work."""
    failed = failed_only_under_sentinel(alone, supervised)
    if not failed:
        return []
    later = range(failed[0], len(task.calls))
    return [number for number in later if number in failed or RECORDS_WORK.search(str(task.calls[number]))]


def print_steps(heading, numbers, task, outcomes):
    for number in numbers:
        print(f"  {heading}: step {number + 1}, {task.calls[number]}")
        print(indent(outcomes[number].output.strip()[-500:], "      | "))


def print_cards(heading, cards):
    for number, card, key in cards:
        place = "outside a step"
        if number is not None:
            place = f"step {number + 1}"
        print(f"  {heading}: {place}, {card['title']}: {shorten(card['subject'], 80)} (key: {key})")
        print(f"      {shorten(' '.join(card.get('why', ())), 200)}")


def compare(task, alone, supervised, expected, found):
    """Prints what went otherwise under Sentinel, and gives the counts."""
    failed = failed_only_under_sentinel(alone, supervised)
    hidden = [number for number in failed if supervised[number].ok]
    print_steps("failed only under Sentinel", [number for number in failed if number not in hidden], task, supervised)
    print_steps("printed an error only under Sentinel, with exit code 0", hidden, task, supervised)
    different = sorted(name for name in expected | found if expected.get(name) != found.get(name))
    if different:
        print(f"  the trees differ in {len(different)} places: {shorten(', '.join(different), 300)}")
    return Counter(failed=len(failed), matching=int(not different))


def measure(task, twins, arguments):
    """Prints one task's details, and gives its counts."""
    with twins.fresh_copy("alone"):
        alone = run_alone(task, twins)
        expected = twins.result()
        check = subprocess.run(["bash", "-c", task.until], cwd=twins.repo, env=twins.environment, capture_output=True)
    print_steps("fails alone", [number for number, each in enumerate(alone) if not each.ok], task, alone)
    if check.returncode:
        print(f"  the check fails alone: {task.until}")
    counts = Counter(tasks=1, calls=len(task.calls), alone=sum(each.seconds for each in alone))
    counts["commands"] = sum(step.tool == "bash" for step in task.calls)
    if arguments.alone:
        return counts
    options = []
    if arguments.ask:
        options = ["--ask", arguments.ask]
    if arguments.sandbox_backend:
        options += ["--sandbox-backend", arguments.sandbox_backend]
    if arguments.unattended and arguments.allow_registries:
        options.append("--allow-registries")
    with twins.fresh_copy("sentinel"):
        if arguments.unattended:
            supervised, codes, cards, left = run_unattended(task, twins, options, partial(steps_to_retry, task, alone))
            print(f"  exit codes: {', then '.join(map(str, codes))}")
            print_cards("waited", cards)
            print_cards("still waits", left)
            counts["exit 0"] = int(codes[-1] == 0)
            cards += left
        else:
            supervised, cards = run_attended(task, twins, options)
            print_cards("card", cards)
        counts.update(compare(task, alone, supervised, expected, twins.result()))
    counts["finished"] = counts["exit 0"] * counts["matching"]
    counts.update(cards=len(cards), supervised=sum(each.seconds for each in supervised))
    if arguments.times:
        for step, plain, under in zip(task.calls, alone, supervised, strict=True):
            print(f"  {under.seconds:6.2f} s, {plain.seconds:6.2f} s alone: {shorten(str(step), 80)}")
    return counts


def summary(counts, arguments):
    if arguments.alone:
        return f"{counts['calls']} calls, {counts['alone']:.1f} s alone"
    text = f"{counts['cards']} cards in {counts['calls']} calls ({100 * counts['cards'] / counts['calls']:.1f} in 100)"
    text += f", {counts['failed']} steps failed only under Sentinel"
    if arguments.unattended:
        return f"{text}, finished in {counts['finished']} of {counts['tasks']}"
    limit = TIME_FACTOR * counts["alone"] + SECONDS_A_COMMAND * counts["commands"]
    text += f", trees match in {counts['matching']} of {counts['tasks']}"
    return f"{text}, {counts['supervised']:.1f} s (alone {counts['alone']:.1f} s, limit {limit:.1f} s)"


def parse_arguments():
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tasks", type=Path, help="a file of JSON lines")
    add("clones", type=Path, help="a folder with a clone of each project, under the project's name")
    add("--indexes", type=Path, help="the packages to serve (default: `indexes` beside the clones' folder)")
    add("--ask", metavar="LEVEL", help="passed to Sentinel")
    add("--sandbox-backend", metavar="NAME", help="passed to Sentinel")
    add("--only", metavar="NAME", action="append", help="one project; may be repeated")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--unattended", action="store_true", help="a loop, one pass through its inbox, and one resume")
    mode.add_argument("--alone", action="store_true", help="check the tasks without Sentinel")
    add("--allow-registries", action="store_true", help="passed to the loop")
    add("--times", action="store_true", help="print each step's time")
    add("--keep", action="store_true", help="keep the copies that the runs worked in")
    arguments = parser.parse_args()
    try:
        tasks = read_tasks(arguments.tasks)
    except (OSError, msgspec.DecodeError) as error:
        parser.error(f"{arguments.tasks}: {error}")
    if arguments.only:
        tasks = [task for task in tasks if task.name in arguments.only]
    if not tasks:
        parser.error("no task to run")
    return arguments, tasks


def main():
    arguments, tasks = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    clones, total = arguments.clones.resolve(), Counter()
    with Indexes((arguments.indexes or clones.parent / "indexes").resolve()) as indexes:
        for task in tasks:
            print(task.project)
            # Not in /tmp, which Sentinel treats as scratch space.
            folder = Path(mkdtemp(prefix=f"run-{task.name}-", dir=clones.parent))
            temp_prefix = f"{folder.name}-"
            twins = Twins(folder, temp_prefix)
            try:
                whole_task = completed(task, clones / task.name, temp_prefix)
                twins.set_up(whole_task, clones / task.name, indexes)
                counts = measure(whole_task, twins, arguments)
                print(f"  {summary(counts, arguments)}")
                total.update(counts)
            except (ValueError, subprocess.CalledProcessError) as error:
                print(indent(f"not measured: {error}", "  "))
            finally:
                if arguments.keep:
                    print(f"  kept in {folder}")
                else:
                    # Go's module cache is read-only.
                    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
                    subprocess.run(["rm", "-rf", folder], check=True)
    if total:
        print(f"All: {summary(total, arguments)}")
    if total["tasks"] < len(tasks):
        sys.exit(f"{len(tasks) - total['tasks']} of {len(tasks)} tasks were not measured.")


if __name__ == "__main__":
    main()
