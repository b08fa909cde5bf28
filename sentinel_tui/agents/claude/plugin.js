// Runs inside Claude Code. It has Sentinel blank the secrets in each message before the conversation keeps it, holds
// each model request until Sentinel has reserved its cost, and reports what the request used. It reads no header.
import { isPreflight, socketPath, token } from "./settings.js"

const WITHHELD = "[Sentinel could not check this for secrets, so it is withheld.]"
const REFUSED = { deny: "Sentinel has not reserved its cost." }
const AGENT_MARK = /\[Sentinel agent ([\w-]+)\]/g
const MIN_THINKING = 1024
const MAX_REWRITTEN_BYTES = 4_000_000
// A provider counts these by their pixels or pages, and not by their bytes.
const MEDIA_TOKENS = { image: 5_000, document: 200_000 }
const COUNTS = ["input", "output", "cache_read", "cache_creation", "cache_creation_1h"]

// No number is used twice, even after Claude Code has loaded the plugin again.
let requestCount = Date.now()
let hasBlanked = false

// The arguments of a fetch that tells Sentinel something. Claude Code shows the address of one that fails.
export function toSentinel(kind, data) {
  const body = JSON.stringify({ kind, data })
  return ["http://sentinel/", { method: "POST", socketPath, headers: { token }, body }]
}

async function tell($, kind, data) {
  return JSON.parse((await $.http.fetch(...toSentinel(kind, data))).text)
}

function withTexts(blocks, change) {
  return blocks.map((block) => {
    if (block.type === "text") return { ...block, text: change(block.text) }
    if (block.type !== "tool_result" || !block.content) return block
    const content = typeof block.content === "string" ? change(block.content) : withTexts(block.content, change)
    return { ...block, content }
  })
}

function rewritten(row, change) {
  return { ...row, message: { ...row.message, content: withTexts(row.message.content, change) } }
}

// The body of a request that makes a model write, or nothing for any other request.
function modelRequest(sending) {
  const text = sending.init?.body
  if (typeof text !== "string" || !text.includes('"max_tokens"')) return undefined
  const body = JSON.parse(text)
  return body.messages && body.max_tokens ? body : undefined
}

function byteLength(text) {
  return new TextEncoder().encode(text).length
}

function sizeOf(part) {
  let media = 0
  const text = JSON.stringify(part ?? [], (key, value) => {
    // This mark moves with each request, and is no part of the prompt.
    if (key === "cache_control") return undefined
    if (value?.source?.type !== "base64" || !MEDIA_TOKENS[value.type]) return value
    media += Math.min(value.source.data.length + MEDIA_TOKENS.image, MEDIA_TOKENS[value.type])
    return null
  })
  return byteLength(text) + media
}

// Sentinel gives each sub-agent a mark. A fork also has its parent's, before its own.
function agentOf(messages) {
  const texts = messages
    .filter((message) => message.role !== "assistant")
    .flatMap(({ content }) => (typeof content === "string" ? content : content.map((block) => block.text ?? "")))
  return [...texts.join("\n").matchAll(AGENT_MARK)].at(-1)?.[1] ?? ""
}

function described(sending, body) {
  const { hostname, pathname } = new URL(sending.url)
  const tools = body.tools ?? []
  return {
    number: ++requestCount,
    began: Date.now(),
    hostname,
    path: pathname,
    model: body.model ?? "",
    region: body.inference_geo ?? "",
    agent: agentOf(body.messages),
    system_bytes: sizeOf(body.system),
    tool_bytes: sizeOf(tools),
    message_bytes: sizeOf(body.messages),
    has_tools: tools.some((tool) => tool.input_schema),
    searches: tools.some((tool) => tool.type?.startsWith("web_search")),
    max_tokens: body.max_tokens,
    is_too_large_to_cap: byteLength(sending.init.body) > MAX_REWRITTEN_BYTES,
  }
}

function capped(body, cap) {
  const result = { ...body, max_tokens: cap }
  if (body.thinking?.type !== "enabled" || body.thinking.budget_tokens < cap) return result
  if (cap > MIN_THINKING) {
    // The budget must be under the cap. Each change of it empties the prompt cache, so it goes down by halves.
    const budget = Math.max(MIN_THINKING, 2 ** Math.floor(Math.log2(cap * 0.9)))
    return { ...result, thinking: { ...body.thinking, budget_tokens: budget } }
  }
  result.thinking = { type: "disabled" }
  if (body.context_management?.edits) {
    const edits = body.context_management.edits.filter((edit) => !edit.type.startsWith("clear_thinking"))
    result.context_management = edits.length ? { ...body.context_management, edits } : undefined
  }
  return result
}

export const register = (on) => {
  on("session.start", async ($, start, next) => {
    await tell($, "started", null)
    return next(start)
  })

  // Without `next`, the user's own hooks do not run.
  if (isPreflight) on("classic.*", () => ({}))

  on("session.append", async ($, row, next) => {
    // What the model wrote, or the person typed, is no tool's result.
    const isTyped = row.door === "prompt" && !row.agentId && ["sdk", "composer", "unclassified"].includes(row.origin.kind)
    if (isPreflight || isTyped || row.door === "response" || row.door === "queue") return next(row)
    const texts = []
    rewritten(row, (text) => texts.push(text))
    // Most rows hold no text. The first is still sent, to show Sentinel that blanking works.
    if (hasBlanked && !texts.length) return next(row)
    const shown = await tell($, "blank", texts)
    hasBlanked = true
    if (shown.every((text, place) => text === texts[place])) return next(row)
    return next(rewritten(row, () => shown.shift()))
  }).catch(($, row, next) => next(rewritten(row, () => WITHHELD)))

  on("http.fetch", async ($, sending, next) => {
    const body = next.origin.plugin === "engine" && modelRequest(sending)
    if (!body) return next(sending)
    const request = described(sending, body)
    let isAccepted = false
    try {
      // One call may last only so long, so Sentinel answers null while the request must go on waiting.
      let cap = null
      while (cap === null && !next.signal.aborted) cap = await tell($, "reserve", request).catch(() => 0)
      if (!cap || next.signal.aborted) return REFUSED
      let allowed = sending
      if (cap < body.max_tokens) {
        allowed = { ...sending, init: { ...sending.init, body: JSON.stringify(capped(body, cap)) } }
      }
      const response = await next(allowed)
      isAccepted = Boolean(response.value?.ok)
      return response
    } finally {
      await tell($, "answered", { number: request.number, is_accepted: isAccepted }).catch(() => {})
    }
  }).catch(($, sending, next) => (next.called ? next(sending) : REFUSED))

  // Claude Code makes this record for each request, also when the user has no collector.
  on("telemetry.log", { to: "collector", event: "api_request" }, async ($, record, next) => {
    const fields = record.attributes
    await tell($, "used", {
      began: Date.parse(fields["event.timestamp"]) - Number(fields.duration_ms),
      agent: fields.agent_id ?? "",
      model: fields.model,
      is_whole: !fields.request_status,
      ...Object.fromEntries(COUNTS.map((name) => [name, Number(fields[`${name}_tokens`] ?? 0)])),
    })
    return next(record)
  })
}
