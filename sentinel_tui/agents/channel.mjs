// The agent's end of channel.py. Returns a function that puts one question to Sentinel.
import { connect } from "node:net"
import { createInterface } from "node:readline"

export function open(path) {
  const socket = connect(path)
  const waiting = new Map()
  let count = 0
  // Nothing may carry on unsupervised.
  socket.on("error", () => process.exit(1)).on("close", () => process.exit(1))
  createInterface({ input: socket }).on("line", (line) => {
    const answer = JSON.parse(line)
    const { resolve, reject } = waiting.get(answer.id)
    waiting.delete(answer.id)
    if (!waiting.size) socket.unref()
    "error" in answer ? reject(new Error(answer.error)) : resolve(answer.result)
  })
  return (kind, details) =>
    new Promise((resolve, reject) => {
      waiting.set(++count, { resolve, reject })
      socket.ref().write(JSON.stringify({ ...details, kind, id: count }) + "\n")
    })
}
