// Written by `memex init`, which also updates and removes it. It passes OpenCode's events to `memex hook`.
import { spawn } from "node:child_process"

const COMMAND = []
const TIMEOUT_MS = 5000

export const MemexPlugin = async ({ client, directory }) => {
  const running = new Set()

  // Resolves to the text for the model. A hook that fails has none, and never stops the agent.
  function ask(event, sessionID, fields) {
    const asked = new Promise((resolve, reject) => {
      const options = { stdio: ["pipe", "pipe", "ignore"], timeout: TIMEOUT_MS, windowsHide: true }
      const child = spawn(COMMAND[0], COMMAND.slice(1), options)
      let reply = ""
      child.stdout.setEncoding("utf8").on("data", (text) => (reply += text))
      child.on("error", reject).on("close", () => resolve(reply))
      child.stdin.on("error", reject)
      child.stdin.end(JSON.stringify({ hook_event_name: event, session_id: sessionID, cwd: directory, ...fields }))
    })
      .then((reply) => JSON.parse(reply).hookSpecificOutput?.additionalContext)
      .catch(() => undefined)
      .finally(() => running.delete(asked))
    running.add(asked)
    return asked
  }

  async function isSubagent(sessionID) {
    const session = await client.session.get({ path: { id: sessionID } }).catch(() => undefined)
    return Boolean(session?.data?.parentID)
  }

  return {
    // A command's template goes out in the user's name. Note beside it what they typed.
    "command.execute.before": async (input, output) => {
      for (const part of output.parts.filter((part) => part.type === "text")) {
        part.metadata = { ...part.metadata, typed: `/${input.command} ${input.arguments}` }
      }
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (await isSubagent(sessionID)) return
      const context = await ask("UserPromptSubmit", sessionID, { parts: parts.filter((part) => part.type === "text") })
      if (!context) return
      // Parts are ordered by id, so this one follows the last.
      const id = `${parts.map((part) => part.id).sort().at(-1) ?? `prt_${message.id}`}m`
      parts.push({ id, sessionID, messageID: message.id, type: "text", text: context, synthetic: true })
    },
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (!["bash", "edit", "multiedit", "write", "apply_patch"].includes(tool)) return
      const response = { output: result.output, exit_code: result.metadata?.exit }
      const context = await ask("PostToolUse", sessionID, { tool_name: tool, tool_input: args, tool_response: response })
      if (context) result.output += `\n\n${context}`
    },
    event: async ({ event }) => {
      if (event.type === "session.idle") await ask("Stop", event.properties.sessionID, {})
      if (event.type === "session.compacted") await ask("PostCompact", event.properties.sessionID, {})
    },
    // OpenCode does not wait for events, and `opencode run` exits as soon as it is idle.
    dispose: async () => {
      await Promise.all(running)
    },
  }
}
