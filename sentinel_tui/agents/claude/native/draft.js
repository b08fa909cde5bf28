// Follows the prompt box, to tell the words that the person typed from those that were pasted. Only the first can mint.
const UNTYPED = "\0"
// Keys that come together, over a slow link or from an input method, look like a paste. So few can instruct nobody.
const MAX_BURST = 4
// Claude Code also joins the keys that come while it waits for the last edit's hook, and passes them on at once.
const JOINED_MS = 100
const JOINED_KEYS = /^.{0,64}$/

let draft = ""
// The draft, with UNTYPED for each character that no key put there.
let shadow = ""
// The shadows of the prompts that were sent, for when the history brings one back.
const sent = new Map()
let lastTypedAt = 0

function untyped(text) {
  return text.replace(/\S/g, UNTYPED)
}

// Takes a change that was no edit, such as a prompt from the history. The box is emptied before its prompt is submitted.
export function changed(text) {
  if (!text) return
  const most = Math.min(text.length, draft.length)
  let start = 0
  while (start < most && text[start] === draft[start]) start++
  let kept = 0
  while (kept < most - start && text.at(-1 - kept) === draft.at(-1 - kept)) kept++
  shadow = shadow.slice(0, start) + untyped(text.slice(start, text.length - kept)) + shadow.slice(draft.length - kept)
  shadow = sent.get(text) ?? shadow
  draft = text
}

export function edited({ text, start, end, inputText, key }) {
  if (!text) draft = shadow = ""
  changed(text)
  draft = draft.slice(0, start) + inputText + draft.slice(end)
  const isJoined = Date.now() - lastTypedAt < JOINED_MS && JOINED_KEYS.test(inputText)
  const isTyped = key || inputText.length <= MAX_BURST || isJoined
  shadow = shadow.slice(0, start) + (isTyped ? inputText : untyped(inputText)) + shadow.slice(end)
  return isTyped
}

export function editAnswered(wasTyped) {
  lastTypedAt = wasTyped ? Date.now() : 0
}

// A word that is partly pasted goes whole: its typed part, such as `src/`, may name more than it does.
export function takeTyped(prompt) {
  const typed = shadow.trim()
  sent.set(draft, shadow)
  draft = shadow = ""
  if (typed === prompt.trim()) return typed
  const words = new Set(prompt.split(/\s+/))
  return typed.split(/\s+/).filter((word) => words.has(word) && !word.includes(UNTYPED)).join(" ")
}
