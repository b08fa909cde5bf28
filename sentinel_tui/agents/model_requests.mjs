// The agent's end of model_requests.py. It measures a request, waits for its reservation, caps it and reads its reply.
import { createHash, randomUUID } from "node:crypto"

// Where each provider's API has the output limit, and the share of it that is for thinking.
const LIMITS = [
  "max_tokens",
  "maxTokens",
  "max_completion_tokens",
  "max_output_tokens",
  "options.maxTokens",
  "config.maxOutputTokens",
  "generationConfig.maxOutputTokens",
  "generation_config.max_output_tokens",
  "inferenceConfig.maxTokens",
]
const THINKING = ["thinking", "additionalModelRequestFields.thinking", "reasoning"]
const LEAST_THINKING = 1024
const LONGEST_REPLY = 128_000
// An image or a document costs far fewer tokens than it has bytes.
const ENCODED_FILE = /^(data:[^,]*,)?[\w+/=-]{1000}/
const FILE_FIELDS = ["data", "bytes", "url", "image_url", "file_data"]
const FILE_TOKENS = 6000
const FILE_BYTES_PER_TOKEN = 50
const WRITTEN_FIELDS = ["text", "content", "delta", "thinking", "reasoning", "reasoning_content", "partial_json", "arguments", "input"]
const LAST_EVENTS = ["message_delta", "response.completed", "response.incomplete", "response.failed", "response.done"]

// The object that holds a dotted path's last field, and that field.
function locate(payload, path) {
  const names = path.split(".")
  const field = names.pop()
  return [names.reduce((holder, name) => holder?.[name], payload), field]
}

function findLimit(payload) {
  return LIMITS.map((path) => locate(payload, path)).find(([holder, field]) => typeof holder?.[field] === "number")
}

// Claude refuses a request whose budget for thinking is not below its output limit.
function fitThinking(payload, cap) {
  for (const [holder, field] of THINKING.map((path) => locate(payload, path))) {
    const name = ["budget_tokens", "max_tokens"].find((name) => holder?.[field]?.[name] >= cap)
    if (!name) continue
    if (cap > LEAST_THINKING) holder[field] = { ...holder[field], [name]: Math.max(LEAST_THINKING, Math.floor(cap / 2)) }
    else delete holder[field]
  }
}

// A digest and a size in bytes. Cache marks move from one request to the next, and are no part of the prompt.
function measure(piece) {
  let files = 0
  const text = JSON.stringify(piece, (name, value) => {
    if (name === "cache_control" || name === "abortSignal") return undefined
    const isBinary = value instanceof Uint8Array
    const isEncoded = FILE_FIELDS.includes(name) && typeof value === "string" && ENCODED_FILE.test(value)
    if (!isBinary && !isEncoded) return value
    files += FILE_TOKENS + Math.ceil(value.length / FILE_BYTES_PER_TOKEN)
    return value.length
  })
  return [createHash("sha256").update(text).digest("base64").slice(0, 16), Buffer.byteLength(text) + files]
}

// Each message, each tool and each other field.
function piecesOf(payload) {
  const { config, context, ...rest } = payload
  const fields = [rest, config, context].flatMap((holder) => Object.entries(holder ?? {}))
  const pieces = fields.flatMap(([name, value]) => (name === "abortSignal" ? [] : value))
  return pieces.filter((piece) => piece && typeof piece !== "number").map(measure)
}

function writtenIn(value, name) {
  if (typeof value === "string") return WRITTEN_FIELDS.includes(name) ? Buffer.byteLength(value) : 0
  if (!value || typeof value !== "object") return 0
  if (name === "functionCall") return Buffer.byteLength(JSON.stringify(value))
  return Object.entries(value).reduce((sum, [field, inner]) => sum + writtenIn(inner, field), 0)
}

// Follows one reply. `report` is what Sentinel gets at its end.
class Reply {
  #ask
  #ending

  constructor(ask, request) {
    this.#ask = ask
    this.report = { request, written: 0, usage: {}, hasBegun: false, isWhole: false }
  }

  // Takes one event of the provider's stream, or a whole reply.
  read(event) {
    const { report } = this
    const whole = event.response ?? event.message ?? event.metadata ?? event
    const usage = whole.usage ?? whole.usageMetadata ?? event.usage ?? event.x_groq?.usage ?? event.choices?.[0]?.usage
    for (const [name, count] of Object.entries(usage ?? {})) report.usage[name] = count ?? report.usage[name]
    report.hasBegun = true
    report.tier = whole.service_tier ?? report.tier
    report.searches = event.candidates?.[0]?.groundingMetadata?.webSearchQueries?.length ?? report.searches
    if (typeof usage?.cost === "number") {
      // With the user's own key for a provider, OpenRouter's cost is only its fee.
      report.cost = usage.cost + ((usage.is_byok && usage.cost_details?.upstream_inference_cost) || 0)
    }
    // OpenAI's Responses API repeats what it has streamed.
    if (!event.type?.startsWith("response.") || event.type.endsWith(".delta")) report.written += writtenIn(event)
    const reason = event.choices?.[0]?.finish_reason ?? event.candidates?.[0]?.finishReason ?? event.stopReason
    report.isWhole ||= Boolean(reason || event.promptFeedback?.blockReason || LAST_EVENTS.includes(event.type))
  }

  // Only the first call counts.
  end(details = {}) {
    this.#ending ??= this.#ask("used", { ...this.report, ...details })
    return this.#ending
  }
}

// Waits for a reservation, and lowers the output limit in `payload` to what was reserved. Throws where there is none.
// `about` has `model`, and may have `server`, `isPlan`, `isSigned` where the payload cannot change, the model's
// `longestReply`, `addedTokens` that the provider may put in the prompt, and `limitPath`, where a limit can be added
// to a payload that has none.
export async function reserve(ask, payload, about, signal) {
  const { limitPath, longestReply, isSigned, ...details } = about
  const [holder, field] = findLimit(payload) ?? (limitPath ? locate(payload, limitPath) : [])
  const wanted = holder?.[field] || longestReply || LONGEST_REPLY
  const canCap = Boolean(holder) && !isSigned
  const request = randomUUID()
  const tier = payload.service_tier ?? payload.speed
  const { cap } = await ask("request", { ...details, request, wanted, canCap, tier, pieces: piecesOf(payload) })
  if (!(cap > 0)) throw new Error("Sentinel reserved nothing for this request, so it was not sent.")
  const reply = new Reply(ask, request)
  if (signal?.aborted) {
    await reply.end({ isUnsent: true })
    throw signal.reason
  }
  if (canCap && cap < wanted) {
    holder[field] = cap
    fitThinking(payload, cap)
  }
  return reply
}

// Without the rest of the address, which may hold a key.
export function originOf(url) {
  return URL.canParse(url) ? new URL(url).origin : ""
}

// An error with its causes, whose codes tell whether the request left the machine.
export function describe(error) {
  if (!error) return ""
  return [error.code, error.message, describe(error.cause)].filter(Boolean).join(" ")
}
