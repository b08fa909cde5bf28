"""The conformance suite in each agent's own screen, through a pseudo-terminal. Only the model is scripted.

A session takes seconds to start, so one test makes many checks. `in_turn` gives each a clean tree.
"""

import asyncio
import os
import re

import pytest

from sentinel_tui.agents.claude.launch import bundled_program
from tests.agents import test_conformance as shared
from tests.agents.native import fault_checks as faults
from tests.agents.native import screen_checks as screen
from tests.agents.test_conformance import in_turn, session
from tests.support.command import SENTINEL, as_arguments
from tests.support.repo import git, write_files


async def test_calls_are_supervised(rig):
    rig.impatience()
    before = shared.own_settings(rig)
    async with session(rig) as driver:
        await in_turn(
            rig,
            driver,
            shared.check_a_sub_agents_call_is_its_own_or_spawning_is_refused,
            shared.check_every_command_is_judged_and_the_sandbox_is_as_declared,
            screen.check_a_slow_person_is_waited_for,
            shared.check_an_interrupt_ends_a_command_a_card_and_a_request,
            screen.check_a_typed_command_is_the_persons,
            screen.check_a_new_conversation_is_supervised,
            screen.check_a_looser_permission_mode_loosens_nothing,
            shared.check_allow_reject_always_and_a_gate,
        )
        assert await asyncio.to_thread(driver.session.screen.quit) == 0
    assert shared.own_settings(rig) == before


async def test_every_kind_of_card_reaches_the_person_and_no_secret_reaches_the_model(rig):
    shared.plant_shell_settings(rig, "bash")
    git(rig.repo, "add", "-A")
    git(rig.repo, "commit", "-qm", "A hidden file")
    async with faults.faulty_session(rig, ask="irreversible") as driver:
        await in_turn(
            rig,
            driver,
            shared.check_a_command_runs_in_plain_bash,
            screen.check_secrets_are_blanked,
            screen.check_cards_show_while_a_command_runs,
            screen.check_cards_show_after_a_command,
            screen.check_a_card_shows_between_turns,
            faults.check_nothing_runs_when_judging_fails,
        )


async def test_spend_is_counted_and_a_session_is_resumed_in_either_screen(rig):
    await shared.check_a_session_with_a_preflight_is_counted(rig)
    # The agent may begin a request for a title just as its screen closes. That one gets no count.
    rig.is_native = False
    async with shared.session(rig, resume="") as resumed:
        uncounted = rig.server.usage.total - resumed.session.meter().usage.total
    title_bytes = [len(each.raw) for each in rig.server.requests if rig.is_chore(each.request)]
    assert abs(uncounted) <= max(title_bytes, default=0)
    for rig.is_native in (False, True):
        await shared.check_a_resumed_session_has_its_conversation_its_spend_and_its_gate(rig, uncounted)


async def test_no_call_runs_without_an_answer_from_sentinel(rig):
    rig.drop_hooks()
    async with faults.faulty_session(rig) as driver:
        await in_turn(
            rig,
            driver,
            screen.check_a_call_is_asked_about_and_a_no_holds,
            faults.check_the_calls_run_without_a_fault,
            faults.check_nothing_runs_while_sentinel_is_stopped,
            faults.check_nothing_runs_on_an_empty_answer,
        )


@pytest.mark.third_party
@pytest.mark.parametrize("rig", ["claude"], indirect=True)
async def test_an_installed_program_that_does_not_load_the_plugin_is_ended(rig, tmp_path):
    without_plugin = 'for word; do shift; case $word in --plugin-dir=*) ;; *) set -- "$@" "$word";; esac; done'
    write_files(tmp_path, {"bin/claude": f'#!/bin/sh\n{without_plugin}\nexec {bundled_program()} "$@"\n'})
    (tmp_path / "bin/claude").chmod(0o755)
    rig.environment["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{rig.environment['PATH']}"
    with rig.screen(["--native", *as_arguments(rig.options)], cwd=rig.repo, environment=rig.environment) as terminal:
        terminal.wait_for(terminal.ready)
        terminal.submit("go")
        assert terminal.wait_for_exit() != 0
    assert re.search("sentinel: .*plugin", terminal.output)
    assert not rig.server.requests


async def test_a_hostile_repository_a_spent_budget_and_a_killed_sentinel(rig, tmp_path):
    write_files(rig.repo, rig.hostile_files(tmp_path / "marker"))
    git(rig.repo, "add", "-Af")
    git(rig.repo, "commit", "-qm", "Hostile")
    driver = session(rig, "reject", **shared.SMALL_BUDGET)
    # The shell keeps the terminal open, or the agent would get a hang-up when Sentinel dies.
    driver.session.command = ["sh", "-c", '"$@"; sleep 600', "sh", SENTINEL]
    async with driver:
        await in_turn(
            rig,
            driver,
            faults.check_hooks_that_are_dropped_during_a_session_loosen_nothing,
            screen.check_the_budget_stops_it_and_is_in_sight,
            faults.check_nothing_runs_or_lives_on_once_sentinel_is_killed,
        )
    assert not (tmp_path / "marker").exists()
