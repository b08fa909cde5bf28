// Hands each of Pi's tool calls and model requests to Sentinel. It decides nothing and runs nothing.
import { createAssistantMessageEventStream, isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, VERSION } from "@earendil-works/pi-coding-agent";
import { describe, originOf, reserve } from "../model_requests.mjs";

// Puts one question to Sentinel. It gives nothing where Sentinel has withdrawn the question.
export type Ask = (ctx: ExtensionContext, topic: string, details: object, signal?: AbortSignal) => Promise<any>;

// In RPC mode a dialog is a request to the parent process, with no time-out.
const askParent: Ask = async (ctx, topic, details, signal) => {
  const answer = await ctx.ui.input(`sentinel:${topic}`, JSON.stringify(details), { signal });
  return answer ? JSON.parse(answer) : undefined;
};

function isPlan({ modelRegistry }: ExtensionContext, model): boolean {
  // Anthropic bills a Claude login for each token when it is used outside its own programs.
  if (model.provider === "anthropic" || !modelRegistry.isUsingOAuth(model)) return false;
  return modelRegistry.getProvider(model.provider)?.auth.oauth?.isSubscription === true;
}

// Returns the options that hold one request, and a function that reports how it ended.
function holdRequest(ask: Ask, ctx: ExtensionContext, model, { completion, ...options }) {
  const topics = { request: completion ? "completion request" : "request", used: "used" };
  const askAbout = async (kind, details) => (await ask(ctx, topics[kind], details)) ?? {};
  let reply, status, failure;
  const held = {
    ...options,
    // A retry inside the provider's SDK, or after a WebSocket has failed, would not be held. Pi's own retries are.
    maxRetries: 0,
    transport: "sse",
    async onPayload(given, ...rest) {
      // Pi builds a second payload where the provider has refused the first.
      await reply?.end({ status, failure });
      reply = status = failure = undefined;
      const payload = (await options.onPayload?.(given, ...rest)) ?? given;
      const { id, baseUrl, maxTokens } = model;
      const about = { model: id, server: originOf(baseUrl), longestReply: maxTokens, isPlan: isPlan(ctx, model), completion };
      reply = await reserve(askAbout, payload, about, options.signal);
      return payload;
    },
    // Pi's own message for a failure leaves out whether the request left the machine.
    fetch: (...given) =>
      (options.fetch ?? fetch)(...given).catch((error) => {
        failure = describe(error);
        throw error;
      }),
    onResponse(response, ...rest) {
      status = response.status >= 400 ? response.status : undefined;
      return options.onResponse?.(response, ...rest);
    },
    onProviderStreamEvent(event, ...rest) {
      reply.read(event);
      return options.onProviderStreamEvent?.(event, ...rest);
    },
  };
  const end = ({ usage, stopReason, errorMessage }) =>
    reply?.end({
      usage,
      isWhole: !["error", "aborted"].includes(stopReason),
      status: status ?? errorMessage?.match(/^[45]\d\d\b|"code": ?[45]\d\d\b/)?.[0],
      failure: failure ?? errorMessage,
    });
  return { held, end };
}

// Every request passes here: a turn's, a retry, a compaction's and Sentinel's own. Pi's event for a request would not
// do, since it misses some and sends the request even when a handler throws.
function holdRequests(ask: Ask, ctx: ExtensionContext) {
  // The hold is on the class, so it outlasts /new and /reload. Until the extension loads again, the old `ctx` throws.
  const runtimes = Object.getPrototypeOf(ctx.modelRegistry.runtime);
  runtimes.streamUnheld ??= runtimes.streamSimple;
  runtimes.streamSimple = function (model, context, options = {}) {
    const { held, end } = holdRequest(ask, ctx, model, options);
    const source = this.streamUnheld(model, context, held);
    const stream = createAssistantMessageEventStream();
    void (async () => {
      for await (const event of source) {
        // The charge comes first, so that whatever follows the reply counts it.
        if (event.type === "done" || event.type === "error") await end(event.message ?? event.error);
        stream.push(event);
      }
      stream.end(await source.result());
    })();
    return stream;
  };
}

export async function complete(ask: Ask, ctx: ExtensionContext, { id, system, question, maxTokens }) {
  const messages = [{ role: "user", content: question, timestamp: Date.now() }];
  const options = { maxTokens, completion: id };
  const stream = ctx.modelRegistry.streamSimple(ctx.model, { systemPrompt: system, messages }, options);
  await ask(ctx, "completed", { id, message: await stream.result() });
}

export function supervise(pi: ExtensionAPI, ask: Ask, tools) {
  for (const tool of tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      promptSnippet: tool.description.split(". ")[0],
      // Otherwise the calls of one reply overtake each other.
      executionMode: "sequential",
      async execute(id, input, signal, _onUpdate, ctx) {
        const answer = await ask(ctx, "call", { id, tool: tool.name, input }, signal);
        if (!answer?.ok) throw new Error(answer?.output ?? "Interrupted.");
        return { content: [{ type: "text", text: answer.output }], details: {} };
      },
    });
  }

  pi.on("tool_call", (event) => {
    if (tools.some((tool) => tool.name === event.toolName)) return undefined;
    return { block: true, reason: "Sentinel cannot supervise this tool, so it did not run." };
  });

  pi.on("before_agent_start", async (event, ctx) => {
    const { cwd, system, notes } = await ask(ctx, "briefing", {});
    return {
      systemPrompt: `${event.systemPrompt.split(ctx.cwd).join(cwd)}\n\n${system}`,
      message: notes ? { customType: "sentinel", content: notes, display: false } : undefined,
    };
  });

  // Pi looks at its queue right after this event, and so before its next request.
  pi.on("turn_end", async ({ message }, ctx) => {
    if (["error", "aborted"].includes(message.stopReason)) return;
    const { text } = (await ask(ctx, "messages", {})) ?? {};
    if (text) pi.sendMessage({ customType: "user", content: text, display: true }, { deliverAs: "steer" });
  });

  pi.on("session_start", (_event, ctx) => holdRequests(ask, ctx));
  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant" || message.stopReason !== "error") return;
    await ask(ctx, "failed", { outage: isRetryableAssistantError(message), overflow: isContextOverflow(message) });
  });
  // It would spend while idle, outside any turn.
  pi.on("cache_warming_decision", () => ({ action: "stop" }));
}

export default function (pi: ExtensionAPI) {
  supervise(pi, askParent, JSON.parse(process.env.SENTINEL_PI_TOOLS ?? ""));
  pi.registerCommand("sentinel-complete", {
    description: VERSION,
    handler: (text, ctx) => complete(askParent, ctx, JSON.parse(text)),
  });
}
