// Loaded into Gemini CLI before its own code. It holds each tool call and model request until Sentinel has answered.
import { readFileSync, realpathSync } from "node:fs"
import { setTimeout as delay } from "node:timers/promises"
import { pathToFileURL } from "node:url"
import { open } from "../channel.mjs"
import { describe, reserve } from "../model_requests.mjs"

// The core library is one of the chunks that the program imports first. Its classes are then the ones in use.
async function findCore() {
  const entry = realpathSync(process.argv[1])
  for (const [, name] of readFileSync(entry, "utf8").matchAll(/^(?:import|.*\bfrom) "(\.\/chunk-\w+\.js)"/gm)) {
    const chunk = await import(new URL(name, pathToFileURL(entry)))
    if (chunk.LoggingContentGenerator && chunk.BaseDeclarativeTool && chunk.Config) return chunk
  }
}

// Throws where the method is gone, so that another version fails before it checks in.
function wrap(object, name, wrapper) {
  const original = object[name]
  if (typeof original !== "function") throw new Error(`Sentinel cannot supervise this version: it has no ${name}.`)
  object[name] = function (...given) {
    return wrapper.call(this, original.bind(this), ...given)
  }
}

// Gemini CLI hands its whole environment to commands. A key that is not listed can be read by name, but not copied.
function hideKeys({ keys, nodeOptions }) {
  delete process.env.SENTINEL_CHANNEL
  if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions
  else delete process.env.NODE_OPTIONS
  process.env = new Proxy(process.env, {
    ownKeys: (all) => Reflect.ownKeys(all).filter((name) => !keys.includes(name)),
    set: (all, name, value) => Reflect.set(all, name, value),
  })
}

const LONGEST_REPLY = 65_536
// Tokens to reserve for what Google adds to a prompt. Fetched pages can fill the model's context. A search reads
// little, but has a fee for each query.
const WEB_TOOL_TOKENS = { urlContext: 1_048_576, googleSearch: 400_000 }
const READ_REST_MS = 2000
const IN_BACKGROUND = /^(?:Background process started with PID|Command moved to background \(PID:) (\d+)/
const WIDEN = "The sandbox blocked this. To ask the user for more, run it again with additional_permissions."

// A result is text, a part, or a list of either. Parts that hold images and the like stay as they are.
async function redacted(ask, content) {
  const parts = [content].flat()
  const texts = await ask("redact", { texts: parts.map((part) => (typeof part === "string" ? part : (part?.text ?? ""))) })
  const blanked = parts.map((part, index) => {
    if (typeof part === "string") return texts[index]
    return part?.text ? { ...part, text: texts[index] } : part
  })
  return Array.isArray(content) ? blanked : blanked[0]
}

function holdCall(ask, tool, invocation, shells) {
  const asWritten = invocation.params
  let cleared

  wrap(invocation, "shouldConfirmExecute", async (prepare, ...given) => {
    const { newContent } = (await prepare(...given)) || {}
    const paths = invocation.toolLocations().map(({ path }) => path)
    const workspace = invocation.config?.getWorkspaceContext().getDirectories()
    const widerSandbox = invocation.context?.config?.getSandboxEnabled() && asWritten.additional_permissions
    const answer = await ask("before", { tool, arguments: asWritten, paths, workspace, newContent, widerSandbox })
    if ("refusal" in answer) throw new Error(answer.refusal)
    cleared = answer
    return false
  })

  wrap(invocation, "execute", async (execute, options) => {
    if (!cleared) throw new Error("Sentinel did not judge this call, so it did not run.")
    const { call, command, answers } = cleared
    cleared = undefined
    if (answers) invocation.userAnswers = { ...answers }
    if (command) invocation.params = { ...asWritten, command }
    const result = await execute({ ...options, isUserConfirmed: true }).catch((error) => ({ error }))
    invocation.params = asWritten
    const wasEnded = command && /^Command (was automatically cancelled|cancelled|terminated)/.test(result.returnDisplay)
    const ok = !result.error && !result.data?.isError && !wasEnded
    const shown = command ? result.returnDisplay : result.llmContent
    let output = result.error?.message ?? (typeof shown === "string" ? shown : "")
    const pid = command && asWritten.is_background && Number(output.match(IN_BACKGROUND)?.[1])
    // Its own words name a key of its own screen.
    if (pid) output = `Running in the background (PID ${pid}).`
    const log = pid ? shells.getLogFilePath(pid) : undefined
    const note = await ask("after", { call, output, ok, log, todos: result.returnDisplay?.todos })
    if (pid) shells.onExit(pid, () => void ask("exited", { call }))
    if (result.error) {
      const advice = result.error.type === "sandbox_expansion_required" ? WIDEN : ""
      throw new Error([await redacted(ask, output), advice, note].filter(Boolean).join("\n\n"))
    }
    const llmContent = await redacted(ask, result.llmContent)
    return { ...result, llmContent: note ? [llmContent, `\n${note}`].flat() : llmContent }
  })
}

// Holds a request, and returns what follows its reply. Every request passes here, whichever part of the program made it.
async function holdRequest(ask, config, asGiven, role) {
  // The program shares its options between requests, so the cap goes into a copy.
  const request = { ...asGiven, config: { ...asGiven.config } }
  const tools = (request.config.tools ?? []).flatMap(Object.keys)
  const about = {
    model: request.model,
    limitPath: "config.maxOutputTokens",
    longestReply: LONGEST_REPLY,
    addedTokens: tools.reduce((sum, name) => sum + (WEB_TOOL_TOKENS[name] ?? 0), 0),
    isPlan: config.getContentGeneratorConfig()?.authType === "oauth-personal",
  }
  const reply = await reserve(ask, request, about, request.config.abortSignal)
  const ending = { isMain: role === "main", calls: 0, hasText: false }
  return {
    request,
    count: (chunk) => reply.read(chunk),
    read(chunk) {
      reply.read(chunk)
      const { content, finishReason } = chunk.candidates?.[0] ?? {}
      for (const { text, thought, functionCall } of content?.parts ?? []) {
        ending.hasText ||= !thought && !!text?.trim()
        if (functionCall) ending.calls++
      }
      ending.finish = chunk.promptFeedback?.blockReason ?? finishReason ?? ending.finish
      return chunk
    },
    fail(error) {
      ending.status = error?.status ?? error?.response?.status
      ending.failure = describe(error)
      throw error
    },
    end: () => reply.end(ending),
  }
}

// Gemini CLI leaves a reply in which it finds a loop. The reasoning so far is billed, and its count comes at the end.
async function readRest(chunks, reply) {
  const late = delay(READ_REST_MS, { done: true }, { ref: false })
  for (;;) {
    const { done, value } = await Promise.race([late, chunks.next().catch(() => ({ done: true }))])
    if (done) break
    reply.count(value)
  }
  chunks.return().catch(() => {})
}

async function* follow(stream, reply) {
  const chunks = stream[Symbol.asyncIterator]()
  try {
    for (let next = await chunks.next(); !next.done; next = await chunks.next()) yield reply.read(next.value)
  } catch (error) {
    reply.fail(error)
  } finally {
    await readRest(chunks, reply)
    await reply.end()
  }
}

// Each step of the conversation begins here. Sentinel may add the person's message, or have a summary made instead.
async function* takeStep(core, ask, client, send, [parts, signal, promptId, ...rest]) {
  const isAfterCalls = [parts].flat().some((part) => part?.functionResponse)
  const { text, compacts } = await ask("step", { isAfterCalls })
  if (compacts) {
    const { compressionStatus, newTokenCount } = await client.tryCompressChat(promptId, true, signal)
    const window = core.tokenLimit(client.config.getActiveModel())
    await ask("compacted", { status: core.CompressionStatus[compressionStatus], tokens: newTokenCount, window })
    return
  }
  return yield* send(text ? [...parts, { text }] : parts, signal, promptId, ...rest)
}

function plugInto(core, ask) {
  wrap(core.GeminiClient.prototype, "sendMessageStream", function (send, ...given) {
    return takeStep(core, ask, this, send, given)
  })
  // A call to a tool that does not exist is never announced.
  wrap(core.Turn.prototype, "handlePendingFunctionCall", function (handle, ...given) {
    const event = handle(...given)
    if (event) {
      const { callId: key, name: tool, args } = event.value
      const exists = Boolean(this.chat.loopContext.toolRegistry.getTool(tool))
      void ask("written", { key, tool, arguments: args, exists })
    }
    return event
  })
  wrap(core.BaseDeclarativeTool.prototype, "build", function (build, params) {
    const invocation = build(params)
    holdCall(ask, this.name, invocation, core.ShellExecutionService)
    return invocation
  })
  const generator = core.LoggingContentGenerator.prototype
  wrap(generator, "generateContent", async function (send, request, id, role) {
    const reply = await holdRequest(ask, this.config, request, role)
    return send(reply.request, id, role).then(reply.read, reply.fail).finally(reply.end)
  })
  wrap(generator, "generateContentStream", async function (send, request, id, role) {
    const reply = await holdRequest(ask, this.config, request, role)
    return send(reply.request, id, role).then(
      (stream) => follow(stream, reply),
      (error) => Promise.reject(error).catch(reply.fail).finally(reply.end),
    )
  })
  // With a Google login, the HTTP client would retry by itself. The program's own retries pass the hold above.
  const { requestPost } = core.CodeAssistServer.prototype
  wrap(core.CodeAssistServer.prototype, "requestPost", function (post, method, ...given) {
    if (method !== "generateContent") return post(method, ...given)
    const client = { request: (options) => this.client.request({ ...options, retry: false, retryConfig: undefined }) }
    return requestPost.call(Object.create(this, { client: { value: client } }), method, ...given)
  })
  // Either would show a file to a model or an editor before the edit is judged, and could then change the edit.
  wrap(core.Config.prototype, "getDisableLLMCorrection", () => true)
  wrap(core.Config.prototype, "getIdeMode", () => false)
  // Either would show a model a command's output before its secrets are blanked.
  wrap(core.Config.prototype, "getSummarizeToolOutputConfig", () => undefined)
  wrap(core.Config.prototype, "getShellBackgroundCompletionBehavior", () => "silent")
}

// Sentinel's sandbox cannot start inside Gemini CLI's. Without Sentinel's, a person who chose any sandbox keeps one.
function chooseSandbox(core, { hasSandbox, wantsOwnSandbox }) {
  wrap(core.Config.prototype, "initialize", function (initialize, ...given) {
    this.sandbox.enabled = !hasSandbox && (this.sandbox.enabled || wantsOwnSandbox)
    this.refreshSandboxManager()
    return initialize(...given)
  })
}

// ACP cannot carry a question, so Gemini CLI leaves its tool out. The plugin can.
function offerQuestions(core) {
  wrap(core.Config.prototype, "getExcludeTools", (excluded, ...given) => {
    const names = new Set(excluded(...given))
    names.delete(core.AskUserTool.Name)
    return names
  })
}

// A launcher that is itself a Node program passes the variables on. A worker thread finds them gone.
const core = process.env.SENTINEL_CHANNEL && process.argv[1] && (await findCore())
if (core) {
  const ask = open(process.env.SENTINEL_CHANNEL)
  plugInto(core, ask)
  const settings = await ask("hello")
  chooseSandbox(core, settings)
  if (settings.hasTools) offerQuestions(core)
  hideKeys(settings)
}
