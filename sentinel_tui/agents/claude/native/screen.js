// Runs inside Claude Code's own screen, and adds to plugin.js. It holds each prompt and tool call until Sentinel has
// answered, reports the turns, and carries out Sentinel's orders, such as to show a card.
import { register as registerShared } from "./plugin.js"
import { socketPath, token } from "./settings.js"

const NAME = "sentinel"
const NO_ANSWER = "Sentinel did not answer, so this did not run. Quit, and carry on with `sentinel --native --resume`."
const NOT_JUDGED = "This is not the call that Sentinel allowed, so it did not run."
const POLL_MS = 15_000
const RETRY_MS = 1000
const TO_PERSON = ["AskUserQuestion", "ExitPlanMode"]

// By id: the agent that made each open call and, once it is allowed, the input that it must run with.
const calls = new Map()
let openQuestion
let mainTurn
let promptCount = Date.now()

async function tell($, kind, data) {
  const body = JSON.stringify({ kind, data })
  const answer = await $.http.fetch(`http://sentinel/${token}`, { method: "POST", socketPath, body, timeoutMs: POLL_MS })
  return JSON.parse(answer.text)
}

function report($, kind, data) {
  return tell($, kind, data).catch(() => {})
}

// Sentinel answers null while it is still deciding. Ctrl+Z times a poll out, so each gets a second try.
async function decision($, kind, data, signal) {
  while (!signal.aborted) {
    const answer = await tell($, kind, data).catch(() => tell($, kind, data))
    if (answer !== null) return answer
  }
  throw new Error("interrupted")
}

// Claude Code gives a tool call's hook 20 minutes, but does not count an MCP call. The hook on `mcp.call` answers this.
async function callDecision($, details) {
  const answer = await tell($, "call", details).catch(() => null)
  return answer ?? JSON.parse((await $.mcp.call(NAME, token, details)).content[0].text)
}

async function ask($, { question, text, options }) {
  const closing = (openQuestion = new AbortController())
  const questions = [{ question: text, header: "Sentinel", multiSelect: false, options }]
  const asked = await $.agent
    .call({ tool: "AskUserQuestion", input: { questions } }, { signal: closing.signal })
    .catch((error) => ({ deny: String(error) }))
  if (closing.signal.aborted) return
  if (asked.result?.afkTimeoutMs) return ask($, { question, text, options })
  await report($, "chosen", { question, choice: Object.values(asked.result?.answers ?? {})[0], failure: asked.deny })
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
  if (order.kind === "abort" && mainTurn) $.turn.abort({ turnId: mainTurn }).catch(() => {})
}

async function followOrders($) {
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

function isCard(next) {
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

  on("prompt.submit", async ($, prompt, next) => {
    if (prompt.origin.kind === "plugin" && prompt.origin.name === NAME) return next(prompt)
    const held = { id: String(++promptCount), text: prompt.text, origin: prompt.origin.kind, is_in_turn: !!prompt.turnId }
    let hasEntered = false
    next.signal.addEventListener("abort", () => report($, "prompt_left", { id: held.id, has_entered: hasEntered }))
    try {
      const { refusal } = await decision($, "prompt", held, next.signal)
      if (refusal) return { drop: refusal }
      const entered = await next(prompt)
      hasEntered = !entered.drop
      return entered
    } finally {
      await report($, "prompt_left", { id: held.id, has_entered: hasEntered })
    }
  }).catch(($, prompt, next) => (next.called ? next(prompt) : { drop: NO_ANSWER }))

  on("classic.UserPromptSubmit", async ($, prompt, next) => {
    const notes = await tell($, "notes", null)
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
      await report($, "turn_began", { text: turn.text, model: await $.session.model(), id: await $.session.id() })
    }
    return next(turn)
  })

  on("turn.complete", async ($, turn, next) => {
    if (!turn.agentId) mainTurn = undefined
    await report($, "turn_ended", { agent: turn.agentId, is_aborted: turn.isAborted })
    return next(turn)
  })

  on("session.append", { door: ["response", "tool-result", "queue"] }, async ($, row, next) => {
    const kept = await next(row)
    void report($, "row", { agent: row.agentId, door: row.door, blocks: (kept?.message ?? row.message).content })
    return kept
  })

  on("tool.call", async ($, call, next) => {
    if (isCard(next)) return next(call)
    calls.set(call.tool_use_id, { agent: call.agentId })
    next.signal.addEventListener("abort", () => report($, "call_left", call.tool_use_id))
    try {
      return await next(call)
    } finally {
      calls.delete(call.tool_use_id)
      void report($, "call_left", call.tool_use_id)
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
    const [ruled, cwd] = await Promise.all([$.tool.check({ tool, input }), $.session.cwd()])
    if (ruled.decision === "deny") return { deny: ruled.reason ?? "A deny rule of yours covers this call." }
    const details = { tool_use_id, tool_name: tool, tool_input: input, agent_id: open.agent, cwd }
    const answer = await callDecision($, details)
    if (!answer.input) return { deny: answer.refusal }
    open.input = answer.input
    return { allow: true, updatedInput: answer.input, additionalContext: theirs.additionalContext }
  }).catch(() => ({ deny: NO_ANSWER }))

  on("mcp.call", { server: "sentinel" }, async ($, call, next) => {
    if (call.tool !== token) return next(call)
    const answer = await decision($, "call", call.args, next.signal)
    return { value: { content: [{ type: "text", text: JSON.stringify(answer) }], isError: false } }
  })

  on("tool.check", ($, call, next) => {
    return calls.get(call.tool_use_id)?.input && !TO_PERSON.includes(call.tool) ? { decision: "allow" } : next(call)
  })

  // No hook of the person's may answer a card.
  on("classic.PermissionRequest", ($, request, next) => {
    return request.tool_input.questions?.[0]?.header === "Sentinel" ? {} : next(request)
  })

  on("tool.run", ($, call, next) => {
    const input = calls.get(call.tool_use_id)?.input
    const isAllowed = call.tool === "AskUserQuestion" || (input && input.command === call.command)
    return isAllowed ? next(call) : { deny: NOT_JUDGED }
  }).catch(($, call, next) => (next.called ? next(call) : { deny: NOT_JUDGED }))

  on("classic.PostToolUse", async ($, result, next) => withOurs($, result, await next(result)))
  on("classic.PostToolUseFailure", async ($, result, next) => withOurs($, result, await next(result)))
  on("classic.SubagentStart", async ($, start, next) => withOurs($, start, await next(start)))

  on("agent.report", async ($, sent, next) => {
    const reviewed = await next(sent)
    if (reviewed.consumed) return reviewed
    return { ...reviewed, text: await tell($, "report", { agent: sent.agentId, text: reviewed.text }) }
  }).catch(() => ({ text: "[Sentinel could not check this report, so it is withheld.]" }))
}

// Adds Sentinel's answer to that of the person's own hooks.
async function withOurs($, event, theirs) {
  const ours = await decision($, "hook", event, new AbortController().signal)
  const additionalContext = [...(theirs.additionalContext ?? []), ours.additionalContext].filter(Boolean)
  return { ...theirs, ...ours, additionalContext }
}
