"""The real editors, each set up in the scratch home to talk to the stand-in model and to nothing else."""

import json
import os
import subprocess
from pathlib import Path

from tests.editors.stand_in import Step

PACKAGES = Path(
    os.environ.get("EDITOR_PACKAGES") or Path(__file__).parents[2] / ".cache/editors/node_modules"
)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))


class Program:
    def __init__(self, model, project):
        routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
        assert not routes, "an editor may only run where it can reach no network; run: make test-editors"
        self.model, self.project = model, project
        kept = ("HOME", "PATH", "MEMEX_", "OLLAMA_HOST")
        self.environment = {name: value for name, value in os.environ.items() if name.startswith(kept)}
        self.environment |= {"LANG": "C.UTF-8", "SHELL": "/bin/bash"} | self.configure(Path.home())

    def talk(self, prompt, *steps, resume=False, flags=(), fails=False):
        """Send one prompt, and return the text of each request that the model received."""
        self.model.script(*steps)
        done = subprocess.run(
            [*self.command(resume), *flags, *self.prompt_flag, prompt],
            cwd=self.project,
            env=self.environment | {"PWD": str(self.project)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert fails or (done.returncode, self.model.steps) == (0, []), done.stdout + done.stderr
        return self.model.requests

    def plans(self, _task):
        """Return the steps that put a task on the to-do list, for an editor whose list Memex reads."""
        return []

    def delegates(self, _prompt):
        """Return the steps that have a sub-agent answer a prompt, where one call can start it."""
        return []


class GeminiCli(Program):
    name, prompt_flag = "gemini-cli", ("-p",)

    def configure(self, home):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        write(home / ".gemini/settings.json", settings)
        return {
            "GEMINI_API_KEY": "made-up",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_NO_RELAUNCH": "true",  # It starts in half the time.
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def command(self, resume):
        resuming = ["--resume", "latest"] if resume else []
        return [PACKAGES / ".bin/gemini", "-m", "gemini-2.5-pro", "--yolo", *resuming]

    def runs(self, command, text=""):
        return Step(text, "run_shell_command", {"command": command})

    def writes(self, name, content):
        return Step("", "write_file", {"file_path": str(self.project / name), "content": content})

    def plans(self, task):
        return [Step("", "write_todos", {"todos": [{"description": task, "status": "pending"}]})]

    def searches(self, query):
        return Step("", "mcp_memex_search", {"query": query})


class Codex(Program):
    name, prompt_flag = "codex", ()
    permissions = ("-s", "danger-full-access")

    def configure(self, home):
        off = ["plugins", "apps", "remote_plugin", "daemon_auto_start", "daemon_updates", "in_app_updates"]
        lines = [
            'model_provider = "standin"',
            "check_for_update_on_startup = false",
            "mcp_optional_startup_grace_ms = 60000",  # Or its first request may lack Memex's tools.
            'web_search = "disabled"',
            "analytics.enabled = false",
            "feedback.enabled = false",
            "tools.update_plan.enabled = true",
            'otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }',
            *(f"features.{feature} = false" for feature in off),
            "[model_providers.standin]",
            f'name = "standin"\nbase_url = "{self.model.url}/v1"\nwire_api = "responses"\n',
        ]
        write(home / ".codex/config.toml", "\n".join(lines))
        return {}

    def command(self, resume):
        trusting = ["--dangerously-bypass-hook-trust", *self.permissions]
        return [PACKAGES / ".bin/codex", "exec", *trusting, *(["resume", "--last"] if resume else [])]

    def runs(self, command, text=""):
        return Step(text, "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")

    def writes(self, name, content):
        patch = f"*** Begin Patch\n*** Add File: {name}\n+{content}\n*** End Patch"
        return Step("", "exec", f"text(await tools.apply_patch({json.dumps(patch)}))")

    def plans(self, task):
        plan = {"plan": [{"step": task, "status": "pending"}]}
        return [Step("", "exec", f"text(await tools.update_plan({json.dumps(plan)}))")]

    def searches(self, query):
        return Step("", "exec", f"text(await tools.mcp__memex__search({json.dumps({'query': query})}))")


class OpenCode(Program):
    name, prompt_flag = "opencode", ()

    def configure(self, home):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1"},
            "models": {"model": {"limit": {"context": 200_000, "output": 8000}}},
        }
        settings = {
            "provider": {"standin": provider},
            "model": "standin/model",
            "share": "disabled",
            "snapshot": False,
        }
        folder = home / ".config/opencode"
        write(folder / "opencode.json", settings)
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
        # It would otherwise try for a minute to fetch the package that plugins may import.
        return {f"OPENCODE_DISABLE_{feature}": "1" for feature in off} | {"npm_config_offline": "true"}

    def command(self, resume):
        program = min(PACKAGES.glob("opencode-*-*/bin/opencode"), key=lambda path: len(str(path)))
        return [program, "run", "--auto", *(["--continue"] if resume else [])]

    def runs(self, command, text=""):
        return Step(text, "bash", {"command": command, "description": "Run it"})

    def writes(self, name, content):
        return Step("", "write", {"filePath": str(self.project / name), "content": content})

    def plans(self, task):
        return [
            Step("", "todowrite", {"todos": [{"content": task, "status": "pending", "priority": "high"}]})
        ]

    def searches(self, query):
        return Step("", "memex_search", {"query": query})

    def delegates(self, prompt):
        task = {"subagent_type": "general", "description": "Look", "prompt": prompt}
        return [Step("", "task", task), Step("Found it.")]


class CopilotCli(Program):
    name, prompt_flag = "copilot-cli", ("-p",)

    def configure(self, home):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "stand-in",
        }

    def command(self, resume):
        flags = ["--allow-all", "--disable-client-telemetry", *(["--continue"] if resume else [])]
        return [PACKAGES / ".bin/copilot", *flags]

    def runs(self, command, text=""):
        return Step(text, "bash", {"command": command, "description": "Run it"})

    def writes(self, name, content):
        return Step("", "create", {"path": str(self.project / name), "file_text": content})

    def searches(self, query):
        return Step("", "memex-search", {"query": query})

    def delegates(self, prompt):
        task = {"agent_type": "explore", "name": "look", "description": "Look", "prompt": prompt}
        return [Step("", "task", task), Step("Found it.")]


PROGRAMS = (GeminiCli, Codex, OpenCode, CopilotCli)
