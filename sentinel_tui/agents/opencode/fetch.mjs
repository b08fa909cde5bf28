// Holds OpenCode's model requests where they leave it, so that a retry inside a provider's SDK waits like any other.
import { describe, originOf, reserve } from "../model_requests.mjs"

export const SESSION_HEADER = "x-opencode-session-id"

// Returns a function that takes the next bytes of a reply, or nothing at its end, and returns the JSON texts so far.
function serverSentEvents() {
  const decoder = new TextDecoder()
  let rest = ""
  return (bytes) => {
    const lines = (rest + decoder.decode(bytes, { stream: true })).split("\n")
    rest = bytes ? lines.pop() : ""
    return lines.filter((line) => line.startsWith("data:")).map((line) => line.slice("data:".length))
  }
}

// Bedrock's frames have their length and their headers' length, a checksum, the headers, the JSON and a checksum.
function bedrockEvents() {
  let rest = Buffer.alloc(0)
  return (bytes) => {
    rest = Buffer.concat([rest, bytes ?? Buffer.alloc(0)])
    const texts = []
    while (rest.length >= 16 && rest.length >= rest.readUInt32BE(0)) {
      const length = Math.max(16, rest.readUInt32BE(0))
      texts.push(rest.toString("utf8", 12 + rest.readUInt32BE(4), length - 4))
      rest = rest.subarray(length)
    }
    return texts
  }
}

function parsed(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined // Such as the `[DONE]` that ends a stream.
  }
}

// The same response, whose events `reply` reads as they pass.
function followed(response, reply) {
  const split = response.headers.get("content-type")?.includes("amazon.eventstream") ? bedrockEvents() : serverSentEvents()
  const reader = response.body.getReader()
  const body = new ReadableStream({
    async pull(controller) {
      try {
        const { done, value } = await reader.read()
        for (const event of split(value).map(parsed)) if (event) reply.read(event)
        if (!done) return controller.enqueue(value)
      } catch (error) {
        await reply.end()
        throw error
      }
      await reply.end()
      controller.close()
    },
    cancel: (reason) => Promise.all([reply.end(), reader.cancel(reason)]),
  })
  return new Response(body, response)
}

function about(url, headers, payload, model) {
  // A ChatGPT plan has an address of its own, which takes no output limit.
  const isChatGpt = new URL(url).pathname.endsWith("/codex/responses")
  return {
    model: model.api?.id ?? model.id,
    longestReply: model.limit?.output,
    limitPath: payload.input && !isChatGpt ? "max_output_tokens" : undefined,
    isPlan: isChatGpt || model.providerID.startsWith("github-copilot"),
    isSigned: headers.get("authorization")?.startsWith("AWS4-"),
  }
}

const send = globalThis.fetch
const sessions = new Map()

// Says which model a session is about to call, and how to ask Sentinel about it.
export function expectRequest(session, model, ask) {
  sessions.set(session, { model, ask })
}

async function heldFetch(target, options) {
  const headers = new Headers(options?.headers ?? target.headers)
  const session = headers.get(SESSION_HEADER)
  if (!session) return send(target, options)
  const { model, ask } = sessions.get(session)
  const text = await new Response(options?.body ?? target.clone().body).text()
  const payload = JSON.parse(text)
  const url = target.url ?? target
  const details = { session, server: originOf(url), ...about(url, headers, payload, model) }
  const reply = await reserve(ask, payload, details, options?.signal)
  options?.signal?.addEventListener("abort", () => reply.end().catch(() => {}), { once: true })
  let response
  try {
    response = await send(target, { ...options, body: details.isSigned ? text : JSON.stringify(payload) })
  } catch (error) {
    await reply.end({ failure: describe(error) })
    throw error
  }
  if (response.ok) return followed(response, reply)
  await reply.end({ status: response.status })
  return response
}

// Once for the process, though OpenCode starts the plugin more than once.
globalThis.fetch = Object.assign(heldFetch, send)
