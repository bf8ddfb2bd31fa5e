"""Codex as a language model. Its config.toml stays in force, since that says where the text may go."""

import json
from typing import Any

from memex.domain.loose_json import object_in, objects_in, text_in
from memex.models.agents.call import AgentFailedError, Answer, Call, total

_FEATURES_OFF = (
    *("hooks", "plugins", "apps", "memories", "goals", "tool_suggest", "model_catalog_lookup"),
    *("shell_tool", "unified_exec", "shell_snapshot", "view_image", "image_generation", "sleep_tool"),
    *("browser_use", "computer_use", "code_mode", "code_mode_only", "code_mode_host", "multi_agent_v2"),
    "unbounded_connection_retries",
)
_SETTINGS = (
    "agents.enabled=false",
    "approval_policy=never",
    "include_environment_context=false",
    "include_permissions_instructions=false",
    "model_reasoning_effort=low",
    "notify=[]",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    "web_search=disabled",
)
# The rest of its tools come with the model's entry in the catalog, and no setting removes them.
_WITHOUT_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


def ask(call: Call, text: str) -> Answer:
    """Ask Codex for one reply, with no tools and no saved session.

    The user's config.toml stays in force, since it says which provider may receive the text.
    """
    arguments = ["exec", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only", "--json"]
    arguments += _features_off(call)
    arguments += [f"--config={setting}" for setting in (*_SETTINGS, *_settings_for(call))]
    if call.model:
        arguments += ["--model", call.model]
    ended = call.run([*arguments, "-"], text)
    events = [object_in(line) for line in ended.output.split("\n")]
    last = {text_in(event, "type"): event for event in events}
    if ended.code or "turn.completed" not in last:
        failure = object_in(last.get("turn.failed", {}).get("error")) or last.get("error", {})
        raise AgentFailedError(text_in(failure, "message") or ended.errors)
    items = [object_in(event.get("item")) for event in events if event.get("type") == "item.completed"]
    messages = [text_in(item, "text") for item in items if item.get("type") == "agent_message"]
    usage = object_in(last["turn.completed"].get("usage"))
    return Answer(messages[-1] if messages else "", total(usage, "input_tokens", "output_tokens"))


def _features_off(call: Call) -> list[str]:
    """Return the flags that switch features off. Codex refuses the name of one that its version lacks."""
    listed = call.run(["features", "list"])
    if listed.code:
        raise AgentFailedError(listed.errors)
    known = {line.partition(" ")[0] for line in listed.output.splitlines()}
    return [f"--disable={feature}" for feature in _FEATURES_OFF if feature in known]


def _settings_for(call: Call) -> list[str]:
    """Return the settings that replace Codex's instructions and catalog, and switch off each MCP server."""
    models = objects_in(object_in(_json_from(call, "debug", "models")).get("models"))
    catalog = call.folder / "models.json"
    catalog.write_text(json.dumps({"models": [model | _WITHOUT_TOOLS for model in models]}), "utf-8")
    servers = objects_in(_json_from(call, "mcp", "list", "--json", "--disable=plugins", "--disable=apps"))
    # One table, since a dotted key cannot name a server that has a dot in its name.
    switched_off = [f"'{text_in(server, 'name')}'={{enabled=false}}" for server in servers]
    return [
        f"model_instructions_file={call.instructions}",
        f"model_catalog_json={catalog}",
        f"mcp_servers={{{','.join(switched_off)}}}",
    ]


def _json_from(call: Call, *arguments: str) -> Any:
    ended = call.run(arguments)
    try:
        return json.loads(ended.output)
    except ValueError:
        raise AgentFailedError(ended.errors) from None
