// Runs inside OpenCode, and holds each tool call and model request until Sentinel has answered.
import { open } from "../channel.mjs"
import { expectRequest, SESSION_HEADER } from "./fetch.mjs"

const COMPLETION_AGENT = "sentinel-completion"
const AS_WRITTEN = "sentinelAsWritten"

// Sentinel does the asking, and a sub-agent's own request would reach nobody. The user's refusals stay.
function withoutAsking(rules) {
  if (typeof rules === "string") return rules === "ask" ? "allow" : rules
  return Object.fromEntries(Object.entries(rules ?? {}).map(([name, rule]) => [name, withoutAsking(rule)]))
}

function permissions(own) {
  const rules = withoutAsking(typeof own === "string" ? { "*": own } : own)
  // The last rule that matches wins, so the user's keep their order.
  const unset = ["external_directory", "doom_loop", "read"].filter((name) => !(name in rules))
  return { ...Object.fromEntries(unset.map((name) => [name, "allow"])), ...rules }
}

function fits(command, pattern) {
  // As in OpenCode, `git push *` covers a bare `git push` too.
  const wild = { "*": ".*", "?": "." }
  const source = pattern.replace(/\W/g, (mark) => wild[mark] ?? (mark === " " ? mark : `\\${mark}`))
  const whole = new RegExp(`^${source}$`, "s")
  return whole.test(command) || (pattern.endsWith(" *") && whole.test(`${command} `))
}

// OpenCode would hold these rules against the sandbox's wrapper. Quotes are not read, which errs towards refusing.
function denyingRule(script, ...permissions) {
  const rules = permissions
    .flatMap((each) => Object.entries(each ?? {}))
    .filter(([tool]) => fits("bash", tool))
    .flatMap(([, own]) => Object.entries(typeof own === "string" ? { "*": own } : own))
  return script
    .split(/[;|\n()`]|(?<![<>])&(?!>)/)
    .map((part) => part.trim().replace(/^((if|then|elif|else|while|until|do|time|!|\{)\s+)+/, ""))
    .filter(Boolean)
    .map((command) => rules.findLast(([pattern]) => fits(command, pattern)))
    .find((rule) => rule?.[1] === "deny")?.[0]
}

// A list of the only commands that may run would not hold the wrapper, so `denyingRule` alone applies it.
function lettingWrapperRun(rules) {
  return Object.values(rules.bash ?? {}).includes("allow") ? { ...rules, bash: "allow" } : rules
}

// The texts in a part of a message that came from a tool or a file, each as its holder and its field.
function resultsIn(part) {
  if (part.type === "text" && part.synthetic) return [[part, "text"]]
  if (part.type !== "tool") return []
  // The model gets the output in `metadata` when a command was interrupted.
  const places = [[part.state, "output"], [part.state, "error"], [part.state.metadata, "output"]]
  return places.filter(([holder, field]) => typeof holder?.[field] === "string")
}

export const Sentinel = async ({ client }) => {
  const ask = open(process.env.SENTINEL_CHANNEL)
  const tell = (kind, details) => void ask(kind, details).catch(() => {})
  const completions = new Map()
  const prompts = new Map()
  const windows = new Map()
  const answered = new Map()
  const cleared = []
  const blanked = new Map()
  let settings, configured

  // Each result is blanked once, so that a later grant does not change what the model has already been sent.
  async function blank(part) {
    const places = resultsIn(part)
    if (!places.length) return
    const key = `${part.id} ${part.state?.status}`
    if (!blanked.has(key)) blanked.set(key, await ask("blank", { texts: places.map(([holder, field]) => holder[field]) }))
    places.forEach(([holder, field], place) => (holder[field] = blanked.get(key)[place]))
  }

  async function complete({ system, text, model }) {
    const { id } = (await client.session.create({ body: { title: "Sentinel" }, throwOnError: true })).data
    completions.set(id, system)
    try {
      await ask("completion", { session: id })
      const body = { agent: COMPLETION_AGENT, model: model ?? undefined, parts: [{ type: "text", text }] }
      const { info, parts } = (await client.session.prompt({ path: { id }, body, throwOnError: true })).data
      if (info.error) throw new Error(info.error.data?.message ?? info.error.name)
      return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("")
    } finally {
      await client.session.delete({ path: { id } })
      completions.delete(id)
    }
  }

  // Stores what the person has typed meanwhile. OpenCode reads the conversation again once this reply's calls are done.
  async function addMessages(id) {
    const text = await ask("messages", { session: id })
    if (!text) return
    const { agent, model } = prompts.get(id)
    const body = { agent, model, variant: model.variant, noReply: true, parts: [{ type: "text", text }] }
    await client.session.prompt({ path: { id }, body, throwOnError: true }).catch(() => ask("lost"))
  }

  // Sentinel asked the person before the tool began. The client that a plugin gets has no method for the reply.
  async function passOnAnswers({ id, sessionID, tool }) {
    const answers = (answered.get(`${sessionID} ${tool?.callID}`) ?? []).map((answer) => [answer])
    await client._client.post({ url: `/question/${id}/reply`, body: { answers }, throwOnError: true })
  }

  // OpenCode would take it up again in place of the next prompt.
  async function dropUnfinishedCompaction({ session: id }) {
    const { data: messages } = await client.session.messages({ path: { id }, throwOnError: true })
    const attempt = messages.slice(messages.findLastIndex(({ info }) => info.role === "user"))
    if (!attempt[0]?.parts.some((part) => part.type === "compaction")) return
    if (attempt.some(({ info }) => info.finish && !info.error)) return
    for (const { info } of attempt.reverse()) {
      await client._client.delete({ url: `/session/${id}/message/${info.id}`, throwOnError: true })
    }
  }

  const jobs = {
    dropUnfinishedCompaction,
    complete,
    commands: async () => (await client.command.list({ throwOnError: true })).data,
    nothing: async () => {},
  }

  async function takeJobs() {
    for (;;) {
      const { job, name, ...details } = await ask("job")
      jobs[name](details).then(
        (result) => tell("done", { job, result }),
        (error) => tell("done", { job, failure: error?.message ?? JSON.stringify(error) }),
      )
    }
  }

  return {
    async config(config) {
      config.permission = permissions(config.permission)
      config.agent ??= {}
      for (const agent of Object.values(config.agent)) agent.permission = withoutAsking(agent.permission)
      configured = JSON.parse(JSON.stringify({ permission: config.permission, agent: config.agent }))
      for (const each of [config, ...Object.values(config.agent)]) each.permission = lettingWrapperRun(each.permission)
      config.agent[COMPLETION_AGENT] = { mode: "primary", hidden: true, permission: { "*": "deny" } }
      settings = await ask("hello")
      void takeJobs()
    },

    async event({ event: { type, properties } }) {
      const { part, status, error, sessionID: session = part?.sessionID } = properties ?? {}
      if (type === "session.idle") tell("idle", { session })
      if (type === "session.error" && session) tell("fault", { session, name: error?.name ?? "", data: error?.data })
      if (type === "session.status" && status.type === "retry") tell("retry", { session, cause: status.message })
      if (type === "question.asked") passOnAnswers(properties).catch(() => tell("lost"))
      if (type === "todo.updated") tell("todos", { session, todos: properties.todos })
      if (type !== "message.part.updated") return
      if (part.type === "step-start") tell("replying", { session })
      if (part.type === "step-finish") {
        tell("finished", { session, reason: part.reason, hasUsage: part.tokens.output > 0 })
        tell("context", { session, tokens: part.tokens, ...windows.get(session) })
      }
      if (part.type === "tool" && ["completed", "error"].includes(part.state.status) && !part.state.time?.compacted) {
        const { input, error: failure = null } = part.state
        tell("ended", { session, call: part.callID, tool: part.tool, arguments: input, failure })
      }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      prompts.set(sessionID, message)
      const { parentID } = (await client.session.get({ path: { id: sessionID }, throwOnError: true })).data
      const task = parts.find((part) => part.type === "text")?.text ?? ""
      if (parentID) await ask("child", { session: sessionID, parent: parentID, role: message.agent, task })
    },

    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (completions.has(sessionID)) system.splice(0, system.length, completions.get(sessionID))
      else system.push(await ask("briefing", { session: sessionID }))
    },

    async "experimental.session.compacting"(_, { context }) {
      const instructions = await ask("compacting")
      if (instructions) context.push(instructions)
    },

    async "chat.params"({ sessionID, agent, model }, parameters) {
      windows.set(sessionID, { window: model.limit?.context, isSummary: agent === "compaction" })
      await ask("model", { session: sessionID })
      expectRequest(sessionID, model, ask)
      if (completions.has(sessionID) && parameters.maxOutputTokens) {
        parameters.maxOutputTokens = Math.min(parameters.maxOutputTokens, settings.longestAnswer)
      }
    },

    async "chat.headers"({ sessionID }, { headers }) {
      headers[SESSION_HEADER] = sessionID
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      if (tool === "bash") {
        const role = configured.agent[prompts.get(sessionID)?.agent]
        const rule = denyingRule(args.command, configured.permission, role?.permission)
        if (rule !== undefined) throw new Error(`The user's OpenCode settings deny commands that match "${rule}".`)
      }
      const { refusal, changes, answers } = await ask("before", { session: sessionID, call: callID, tool, arguments: args })
      if (refusal !== undefined) {
        await addMessages(sessionID)
        throw new Error(refusal)
      }
      if (answers) answered.set(`${sessionID} ${callID}`, answers)
      if ("command" in changes) args[AS_WRITTEN] = { ...args }
      Object.assign(args, changes)
      if (tool === "bash") cleared.push(`${sessionID} ${callID}`)
    },

    // Every request passes here, with the results of failed calls too, which no other hook sees.
    async "experimental.chat.messages.transform"(_, { messages }) {
      await ask("step", { session: messages.at(-1)?.info.sessionID })
      const parts = messages.flatMap((message) => message.parts)
      await Promise.all(parts.map(blank))
      // OpenCode stores the sandbox's wrapper as the call's command, and a model would imitate it.
      for (const { state } of parts) {
        const { [AS_WRITTEN]: written, ...rest } = state?.input ?? {}
        // A conversation from 0.1.0 holds the command alone.
        if (written !== undefined) state.input = typeof written === "string" ? { ...rest, command: written } : written
      }
    },

    async "tool.execute.after"({ tool, sessionID, callID }, result) {
      const output = result?.output ?? (result?.content ?? []).map((block) => block.text ?? "").join("\n")
      const hasFailed = result?.metadata && "exit" in result.metadata && result.metadata.exit !== 0
      // OpenCode runs the tool `invalid` in place of a call that it cannot read.
      const ok = !hasFailed && tool !== "invalid"
      const { note, shown } = await ask("after", { session: sessionID, call: callID, output, ok })
      if (shown !== output) result.output = shown
      if (note && result?.content) result.content.push({ type: "text", text: note })
      else if (note && result) result.output += `\n\n${note}`
      await addMessages(sessionID)
    },

    // Every shell that OpenCode starts passes here, whether or not a tool call led to it.
    async "shell.env"({ sessionID, callID }, { env }) {
      const place = cleared.indexOf(`${sessionID} ${callID}`)
      if (place < 0) {
        await ask("unasked")
        throw new Error("Sentinel did not judge this command, so it did not run.")
      }
      cleared.splice(place, 1)
      for (const name of settings.secrets) env[name] = ""
      env[settings.commandMark] = "1"
      env.BASH_ENV = settings.reset
    },
  }
}
