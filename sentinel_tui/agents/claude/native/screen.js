// Runs inside Claude Code's own screen, and adds to plugin.js. It holds each prompt and tool call until Sentinel has
// answered, reports the turns, and carries out Sentinel's orders, such as to show a card.
import { changed, editAnswered, edited, takeTyped } from "./draft.js"
import { register as registerShared, toSentinel } from "./plugin.js"

const NAME = "sentinel"
const HEADER = "Sentinel"
const NO_ANSWER = "Sentinel did not answer, so this did not run. Quit, and carry on with `sentinel --native --resume`."
const INTERRUPTED = "Stopped before it ran."
// Claude Code tells its model to run an aborted call again.
const ABORTED = "[Sentinel] The last turn was stopped on purpose. A call that it left unfinished is not approved."
const NOT_JUDGED = "This is not the call that Sentinel allowed, so it did not run."
const DISMISSED = /doesn't want to proceed/
const UNKNOWN_TOOL = /no tool named/
const RETRY_MS = 1000
const TO_PERSON = ["AskUserQuestion", "ExitPlanMode"]

// By id: the agent that made each open call and, once it is allowed, the input that it must run with.
const calls = new Map()
// Why each agent must make no further request. The main agent's key is undefined.
const endings = new Map()
let openQuestion
let mainTurn
let wasAborted = false
// Reports from outside any hook, since an interrupt cuts off the fetches of the hooks that it ends.
let reportApart = () => {}
let promptCount = Date.now()

// Claude Code lets `$` be passed only to a function of the same file.
async function tell($, kind, data) {
  return JSON.parse((await $.http.fetch(...toSentinel(kind, data))).text)
}

function report($, kind, data) {
  return tell($, kind, data).catch(() => {})
}

// Sentinel answers null while it is still deciding. Ctrl+Z times a poll out, so each gets a second try.
async function decision($, kind, data, signal) {
  try {
    while (!signal.aborted) {
      const answer = await tell($, kind, data).catch(() => tell($, kind, data))
      if (answer !== null) return answer
    }
  } catch {
    if (!signal.aborted) return { refusal: NO_ANSWER }
  }
  return { refusal: INTERRUPTED }
}

// Claude Code gives a tool call's hook 20 minutes, but does not count an MCP call. The hook on `mcp.call` answers this.
async function callDecision($, details, signal) {
  try {
    const answer = await tell($, "call", details).catch(() => null)
    return answer ?? JSON.parse((await $.mcp.call(NAME, "wait", details)).content[0].text)
  } catch {
    return { refusal: signal.aborted ? INTERRUPTED : NO_ANSWER }
  }
}

// Only this form of the dialog can be closed from outside. A deny rule or a permission mode can refuse it.
async function closableDialog($, { text, labels }, signal) {
  const options = labels.map((label) => ({ label, description: "" }))
  const input = { questions: [{ question: text, header: HEADER, multiSelect: false, options }] }
  while (true) {
    const { result, deny, text: error } = await $.agent.call({ tool: "AskUserQuestion", input }, { signal })
    if (!result?.answers) throw new Error(deny ?? error)
    // A setting closes the dialog while the person is away.
    if (!result.afkTimeoutMs) return Object.values(result.answers)[0] ?? result.response
  }
}

async function ask($, order) {
  const { signal } = (openQuestion = new AbortController())
  const answer = { question: order.question }
  try {
    answer.choice = await closableDialog($, order, signal).catch((error) => {
      if (signal.aborted || DISMISSED.test(error)) throw error
      return $.ui.ask(order.text, { header: HEADER, options: order.labels })
    })
  } catch (error) {
    if (signal.aborted) return
    // As at Claude Code's own prompts, Esc stops the turn too.
    if (DISMISSED.test(error)) await abortTurn($)
    else answer.failure = String(error)
  }
  await report($, "chosen", answer)
}

async function abortTurn($) {
  if (!mainTurn) return
  wasAborted = true
  await $.turn.abort({ turnId: mainTurn }).catch(() => {})
}

async function submit($, text) {
  const entered = await $.prompt.submit({ text, asUser: true }).catch(() => ({ drop: true }))
  if (entered.drop) await report($, "prompt_dropped", null)
}

function obey($, order) {
  if (order.kind === "status") $.ui.status(order.text)
  if (order.kind === "notice") $.ui.log(order.text)
  if (order.kind === "ask") void ask($, order)
  if (order.kind === "close") openQuestion?.abort()
  if (order.kind === "submit") void submit($, order.text)
  if (order.kind === "abort") void abortTurn($)
}

async function followOrders($) {
  reportApart = (kind, data) => report($, kind, data)
  let last = 0
  while (true) {
    const orders = await tell($, "orders", last).catch(() => null)
    if (orders === null) {
      $.ui.status("not answering, so no call runs")
      await $.clock.sleep(RETRY_MS)
    }
    for (const order of orders ?? []) {
      last = order.number
      obey($, order)
    }
  }
}

async function checkIn($) {
  const signers = [
    await $.env.get("CLAUDE_CODE_USE_BEDROCK"),
    await $.env.get("CLAUDE_CODE_USE_ANTHROPIC_AWS"),
    await $.env.get("CLAUDE_CODE_USE_MANTLE"),
  ]
  await tell($, "check_in", {
    model: await $.session.model(),
    signs_requests: signers.some(Boolean),
    plugins: Object.keys((await $.settings.read()).enabledPlugins ?? {}),
  })
}

function isOwn(next) {
  return next.origin.plugin === NAME
}

export const register = (on) => {
  registerShared(on)

  on("session.start", { isInteractive: true }, async ($, start, next) => {
    await checkIn($)
    $.clock.after(0, () => followOrders($))
    return next(start)
  })

  on("session.end", { reason: "unload" }, async ($, end, next) => {
    await report($, "unloaded", null)
    return next(end)
  })

  on("session.measure", async ($, measure, next) => {
    await report($, "measured", { context: measure.context, windows: measure.rateLimits })
    return next(measure)
  })

  on("prompt.edit", ($, edit, next) => {
    const isTyped = edited(edit)
    return next(edit).finally(() => editAnswered(isTyped))
  })

  on("prompt.change", ($, change, next) => {
    changed(change.text)
    return next(change)
  })

  on("prompt.submit", async ($, prompt, next) => {
    if (prompt.origin.kind === "plugin" && prompt.origin.name === NAME) return next(prompt)
    const { text, origin, turnId } = prompt
    const typed = origin.kind === "composer" ? takeTyped(text) : ""
    const held = { id: String(++promptCount), text, typed, origin: origin.kind, is_in_turn: Boolean(turnId) }
    let hasEntered = false
    next.signal.addEventListener("abort", () => reportApart("prompt_left", { id: held.id, has_entered: hasEntered }))
    try {
      const { refusal } = await decision($, "prompt", held, next.signal)
      if (refusal) return { drop: refusal }
      const entered = await next(prompt)
      hasEntered = !entered.drop
      return entered
    } finally {
      await reportApart("prompt_left", { id: held.id, has_entered: hasEntered })
    }
  }).catch(($, prompt, next) => (next.called ? next(prompt) : { drop: NO_ANSWER }))

  on("classic.UserPromptSubmit", async ($, prompt, next) => {
    const notes = await tell($, "notes", null)
    if (wasAborted) notes.push(ABORTED)
    wasAborted = false
    const theirs = await next(prompt)
    return { ...theirs, additionalContext: [...(theirs.additionalContext ?? []), ...notes] }
  })

  // A model writes a sub-agent's prompt, and an `@path` in it would be read with no tool call.
  on("prompt.mention", ($, mention, next) => (mention.agentId ? { deny: "Read it with a tool." } : next(mention)))

  on("command.run", async ($, command, next) => {
    const refusal = await tell($, "command", command.command).catch(() => "")
    return refusal ? { text: refusal } : next(command)
  })

  on("turn.start", async ($, turn, next) => {
    if (!turn.agentId) {
      mainTurn = turn.turnId
      const [model, conversation] = await Promise.all([$.session.model(), $.session.id()])
      await decision($, "turn_began", { id: turn.turnId, text: turn.text, model, conversation }, next.signal)
    }
    return next(turn)
  })

  on("turn.complete", async ($, turn, next) => {
    if (!turn.agentId) mainTurn = undefined
    endings.delete(turn.agentId)
    await report($, "turn_ended", { id: turn.turnId, agent: turn.agentId, is_aborted: turn.isAborted })
    return next(turn)
  })

  on("session.append", { door: ["response", "tool-result", "queue"] }, async ($, row, next) => {
    const kept = await next(row)
    void report($, "row", { agent: row.agentId, door: row.door, blocks: (kept?.message ?? row.message).content })
    return kept
  })

  on("tool.call", async ($, call, next) => {
    if (isOwn(next)) return next(call)
    calls.set(call.tool_use_id, { agent: call.agentId })
    next.signal.addEventListener("abort", () => reportApart("call_left", call.tool_use_id))
    try {
      return await next(call)
    } finally {
      calls.delete(call.tool_use_id)
      void reportApart("call_left", call.tool_use_id)
    }
  })

  // The person's own hooks and deny rules come first, and see the call as the model wrote it.
  on("classic.PreToolUse", async ($, call, next) => {
    const { tool, tool_use_id, ...written } = call
    const open = calls.get(tool_use_id)
    if (!open) return tool === "AskUserQuestion" ? {} : { deny: NOT_JUDGED }
    const theirs = await next(call)
    if (theirs.deny) return theirs
    const input = theirs.updatedInput ?? written
    // This check knows only the main agent's tools. A sub-agent's own meets the rules in `tool.check` below.
    const checking = $.tool.check({ tool, input }).catch((error) => {
      if (!open.agent || !UNKNOWN_TOOL.test(error)) throw error
      open.needsRules = true
      return {}
    })
    const [ruled, cwd] = await Promise.all([checking, $.session.cwd()])
    if (ruled.decision === "deny") return { deny: ruled.reason ?? "A deny rule of yours covers this call." }
    const details = { tool_use_id, tool_name: tool, tool_input: input, agent_id: open.agent, cwd }
    const answer = await callDecision($, details, next.signal)
    if (answer.ends) endings.set(open.agent, answer.refusal)
    if (!answer.input) return { deny: answer.refusal }
    open.input = answer.input
    return { allow: true, updatedInput: answer.input, additionalContext: theirs.additionalContext }
  }).catch(() => ({ deny: NO_ANSWER }))

  on("mcp.call", { server: "sentinel" }, async ($, call, next) => {
    if (!isOwn(next)) return next(call)
    const answer = await decision($, "call", call.args, next.signal)
    return { value: { content: [{ type: "text", text: JSON.stringify(answer) }], isError: false } }
  })

  on("tool.check", async ($, call, next) => {
    const open = calls.get(call.tool_use_id)
    if (!open?.input || TO_PERSON.includes(call.tool)) return next(call)
    const ruled = open.needsRules && (await next(call))
    return ruled?.decision === "deny" ? ruled : { decision: "allow" }
  })

  // No hook of the person's may answer a card.
  on("classic.PermissionRequest", ($, request, next) => {
    return request.tool_input.questions?.[0]?.header === HEADER ? {} : next(request)
  })

  on("tool.run", ($, call, next) => {
    const input = calls.get(call.tool_use_id)?.input
    const isAllowed = call.tool === "AskUserQuestion" || (input && input.command === call.command)
    return isAllowed ? next(call) : { deny: NOT_JUDGED }
  }).catch(($, call, next) => (next.called ? next(call) : { deny: NOT_JUDGED }))

  on("classic.PostToolUse", async ($, result, next) => withOurs($, result, next))
  on("classic.PostToolUseFailure", async ($, result, next) => withOurs($, result, next))
  on("classic.SubagentStart", async ($, start, next) => withOurs($, start, next))

  on("classic.PostToolBatch", ($, batch, next) => {
    return endings.has(batch.agent_id) ? { preventContinuation: true, stopReason: endings.get(batch.agent_id) } : next(batch)
  })

  on("agent.report", async ($, sent, next) => {
    const reviewed = await next(sent)
    if (reviewed.consumed) return reviewed
    return { ...reviewed, text: await tell($, "report", { agent: sent.agentId, text: reviewed.text }) }
  }).catch(() => ({ text: "[Sentinel could not check this report, so it is withheld.]" }))
}

// Adds Sentinel's answer to that of the person's own hooks.
async function withOurs($, event, next) {
  const theirs = await next(event)
  const { refusal, ...ours } = await decision($, "hook", event, next.signal)
  const additionalContext = [...(theirs.additionalContext ?? []), ours.additionalContext].filter(Boolean)
  return { ...theirs, ...ours, additionalContext }
}
