// The extension for Pi's own screen. It adds what RPC mode has built in: commands from Sentinel, and events for it.
import { setTimeout as sleep } from "node:timers/promises";
import { createLocalBashOperations, type ExtensionAPI, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { open } from "../channel.mjs";
import { type Ask, complete, supervise } from "./extension.ts";
import { Keyboard } from "./keyboard.ts";

const POLL_MS = 50;
// Of a dialog's frame and Pi's footer, with one to spare.
const FRAME_ROWS = 12;

// Pi loads this file again at /new, /resume and /reload, but Sentinel takes only one connection.
const shared = (globalThis[Symbol.for("sentinel")] ??= { send: open(process.env.SENTINEL_CHANNEL) });
const ask: Ask = (_ctx, topic, details) => shared.send(topic, { details });

// Without a login Pi drops a prompt, and no event says so.
async function canPrompt({ model, modelRegistry: { runtime } }: ExtensionContext) {
  return model && (runtime.hasConfiguredAuth(model.provider) || (await runtime.checkAuth(model.provider)));
}

async function showCard({ ui }: ExtensionContext, keyboard: Keyboard, { title, text, options }, signal: AbortSignal) {
  let heading = `${title}\n\n${text}`;
  // Pi cuts off the end of a tall dialog, options and all. Its transcript scrolls.
  const { columns, rows } = process.stdout;
  if (wrapTextWithAnsi(heading, columns - 2).length + options.length + FRAME_ROWS > rows) {
    ui.notify(ui.theme.fg("text", heading), "info");
    heading = `${title} (Scroll up for all of it.)\n${truncateToWidth(text.split("\n")[0], columns - 2)}`;
  }
  for (;;) {
    const label = await keyboard.choose(ui, heading, options.map((each) => each.label), signal);
    const option = options.find((each) => each.label === label);
    if (!option?.takes_text) return { value: option?.value };
    const written = await ui.input(label, "", { signal });
    if (written?.trim()) return { value: option.value, text: written };
  }
}

function commands(pi: ExtensionAPI, ctx: ExtensionContext, keyboard: Keyboard) {
  return {
    async prompt({ message }) {
      while (!ctx.isIdle()) await sleep(POLL_MS);
      if (!(await canPrompt(ctx))) return { disposition: "handled" };
      shared.ownPrompt = message;
      pi.sendUserMessage(message);
    },
    type({ text }) {
      keyboard.typed = text.trim();
      pi.sendUserMessage(text, { expandPromptTemplates: true });
    },
    card({ card }) {
      keyboard.ignoreTyping(ctx.ui);
      shared.card = new AbortController();
      return showCard(ctx, keyboard, card, shared.card.signal);
    },
    close_card: () => shared.card?.abort(),
    abort: () => ctx.abort(),
    complete: ({ question }) => complete(ask, ctx, question),
    notice: ({ text }) => ctx.ui.notify(text, "warning"),
    status: ({ text }) => ctx.ui.setStatus("sentinel", (shared.status = text)),
  };
}

async function takeCommands() {
  for (;;) {
    const { id, type, ...fields } = await shared.send("command");
    while (!shared.commands) await sleep(POLL_MS);
    void Promise.resolve()
      .then(() => shared.commands[type](fields))
      .then((data) => ({ success: true, data }), (error) => ({ success: false, error: String(error) }))
      .then((response) => id && shared.send("response", { details: { id, ...response } }));
  }
}

function holdPrompts(pi: ExtensionAPI, keyboard: Keyboard) {
  pi.on("input", async ({ text, source }, ctx) => {
    if (source === "extension" && text === shared.ownPrompt) return void (shared.ownPrompt = undefined);
    const isTyped = text.trim() === keyboard.typed;
    if (!(await canPrompt(ctx))) return;
    // A turn may end while a message for it is held. The message then starts the next one.
    for (;;) {
      const isDuringTurn = !ctx.isIdle();
      const answer = await ask(ctx, "submit", { text, isTyped, isDuringTurn });
      if (!answer?.isReleased) return { action: "handled" };
      if (!isDuringTurn || !ctx.isIdle()) return;
    }
  });
}

// The model reads the output of the person's `!command`, so it goes by way of Sentinel.
function blanking(exec) {
  return async (command, cwd, { onData, ...options }) => {
    let held = Buffer.alloc(0);
    let passing = Promise.resolve();
    const pass = (isLast: boolean) =>
      (passing = passing.then(async () => {
        if (!held.length) return;
        const { text, length } = await shared.send("output", { details: { base64: held.toString("base64"), isLast } });
        held = held.subarray(length);
        onData(Buffer.from(text));
      }));
    const take = (data: Buffer) => {
      held = Buffer.concat([held, data]);
      pass(false).catch(() => {});
    };
    return exec(command, cwd, { ...options, onData: take }).finally(() => pass(true));
  };
}

// Pi itself runs in another folder: see `own_folder` in link.py.
function workIn(pi: ExtensionAPI, cwd: string) {
  pi.on("session_start", (_event, ctx) => {
    ctx.ui.addAutocompleteProvider((paths) => Object.assign(paths, { basePath: cwd }));
  });
  pi.on("user_bash", ({ excludeFromContext }) => {
    const { exec } = createLocalBashOperations({ shellPath: pi.getSettings().shellPath });
    const run = excludeFromContext ? exec : blanking(exec);
    return { operations: { exec: (command, _cwd, options) => run(command, cwd, options) } };
  });
}

export default async function (pi: ExtensionAPI) {
  const { tools, cwd } = await shared.send("setup");
  const keyboard = new Keyboard();
  supervise(pi, ask, tools);
  holdPrompts(pi, keyboard);
  workIn(pi, cwd);

  pi.on("session_start", async (_event, ctx) => {
    keyboard.watch(ctx.ui);
    ctx.ui.setStatus("sentinel", shared.status);
    shared.commands = commands(pi, ctx, keyboard);
    shared.taking ??= takeCommands();
    await ask(ctx, "model", ctx.model ?? {});
    await ask(ctx, "conversation", { id: ctx.sessionManager.getSessionId() });
  });
  pi.on("session_shutdown", () => void (shared.commands = undefined));
  pi.on("model_select", ({ model }, ctx) => void ask(ctx, "model", model));
  pi.on("agent_start", (_event, ctx) => {
    ctx.signal?.addEventListener("abort", () => ask(ctx, "event", { type: "aborting", aborted: true }));
  });
  for (const type of ["message_end", "tool_execution_start", "tool_execution_end", "agent_settled"]) {
    pi.on(type, (event, ctx) => void ask(ctx, "event", event));
  }

  // Pi draws an edit from this.
  pi.on("tool_result", ({ toolName, input, isError }) => {
    if (toolName !== "edit" || isError) return;
    return { details: { diff: `${input.old.replace(/^/gm, "- ")}\n${input.new.replace(/^/gm, "+ ")}` } };
  });
}
