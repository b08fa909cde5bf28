// Hands each of Pi's tool calls and model requests to Sentinel. It decides nothing and runs nothing.
import { isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, VERSION } from "@earendil-works/pi-coding-agent";

// In RPC mode a dialog is a request to the parent process, with no time-out. No answer gives undefined.
async function ask(ctx: ExtensionContext, topic: string, details: object, signal?: AbortSignal) {
  const answer = await ctx.ui.input(`sentinel:${topic}`, JSON.stringify(details), { signal });
  return answer ? JSON.parse(answer) : undefined;
}

// Pi sends a request even when its handler throws, so a fault must come out as a no.
function maySpend(ctx: ExtensionContext, signal?: AbortSignal): Promise<boolean> {
  return ask(ctx, "spend", {}, signal).then((answer) => answer?.allowed === true, () => false);
}

async function noteSubscription(ctx: ExtensionContext) {
  const { model, modelRegistry } = ctx;
  if (!model || !modelRegistry.isUsingOAuth(model)) return;
  if (modelRegistry.getProvider(model.provider)?.auth.oauth?.isSubscription) await ask(ctx, "subscription", {});
}

export default function (pi: ExtensionAPI) {
  const tools = JSON.parse(process.env.SENTINEL_PI_TOOLS ?? "");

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
    await noteSubscription(ctx);
    const { cwd, system, notes } = await ask(ctx, "briefing", {});
    return {
      systemPrompt: `${event.systemPrompt.split(ctx.cwd).join(cwd)}\n\n${system}`,
      message: notes ? { customType: "sentinel", content: notes, display: false } : undefined,
    };
  });

  pi.on("before_provider_request", async (_event, ctx) => {
    if (!(await maySpend(ctx, ctx.signal))) ctx.abort();
  });
  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant" || message.stopReason !== "error") return;
    await ask(ctx, "failed", { outage: isRetryableAssistantError(message), overflow: isContextOverflow(message) });
  });
  pi.on("session_before_compact", async (event, ctx) => ({ cancel: !(await maySpend(ctx, event.signal)) }));
  // It would spend while idle, outside any turn.
  pi.on("cache_warming_decision", () => ({ action: "stop" }));

  pi.registerCommand("sentinel-complete", {
    description: VERSION,
    async handler(text, ctx) {
      const { id, system, question, maxTokens } = JSON.parse(text);
      await noteSubscription(ctx);
      const messages = [{ role: "user", content: question, timestamp: Date.now() }];
      const stream = ctx.modelRegistry.streamSimple(ctx.model, { systemPrompt: system, messages }, { maxTokens });
      await ask(ctx, "completed", { id, message: await stream.result() });
    },
  });
}
