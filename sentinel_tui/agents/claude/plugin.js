// Runs inside Claude Code, and has Sentinel blank the secrets in each message before the conversation keeps it.
import { socketPath, token } from "./address.js"

const WITHHELD = "[Sentinel could not check this for secrets, so it is withheld.]"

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

export const register = (on) => {
  on("session.append", async ($, row, next) => {
    // What the model wrote, or the person typed, is no tool's result.
    const isTyped = row.door === "prompt" && !row.agentId && ["sdk", "unclassified"].includes(row.origin.kind)
    if (isTyped || row.door === "response" || row.door === "queue") return next(row)
    const texts = []
    rewritten(row, (text) => texts.push(text))
    const answer = await $.http.fetch(`http://sentinel/${token}`, { method: "POST", socketPath, body: JSON.stringify(texts) })
    const shown = JSON.parse(answer.text)
    if (shown.every((text, place) => text === texts[place])) return next(row)
    return next(rewritten(row, () => shown.shift()))
  }).catch(($, row, next) => next(rewritten(row, () => WITHHELD)))
}
