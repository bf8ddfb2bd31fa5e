"""Changing the configuration: config.toml, and a knowledge base's model, LLM and keys.

An edit of config.toml leaves its comments and other settings as they are.
"""

import locale
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from memex.domain import names, setting_files, settings
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import choose
from memex.domain.setting_files import Layer
from memex.hooks import exclusions
from memex.jobs import embedding
from memex.models import catalog
from memex.models.providers import keys, services
from memex.storage import durable, properties
from memex.storage.database import Transaction
from memex.storage.operations import audit, jobs
from memex.storage.records import passages
from memex.storage.search import postings, vectors
from memex.text.terms import FOREIGN

if TYPE_CHECKING:
    import tomlkit

    from memex.runtime.context import Context


def set_value(key: str, text: str) -> None:
    """Check a value and write it to config.toml. `key` is a setting, or `profiles.NAME.KEY`."""
    import tomlkit

    *tables, name = _split_key(key)
    value: Any
    if tables:
        try:
            value = text if name == "fusion" else float(text)
        except ValueError:
            raise InvalidInputError(f"{key} must be a number, not {text!r}") from None
    else:
        value = settings.check_value(name, text)
    if name == "model":
        value = catalog.embedder_name(value)
    elif name == "db" and setting_files.is_db_url(value):
        setting_files.without_password(value)  # It refuses one that is malformed.
    elif name in ("db", "models") and value and "://" not in value:
        value = str(setting_files.path_of(value))  # The file is read from any directory.
    elif name == "vaults":
        value = [str(setting_files.path_of(folder)) for folder in value]
    elif name == "skip_projects":
        value = [_absolute_pattern(pattern) for pattern in value]
    elif isinstance(value, tuple):
        value = list(value)
    with _editing_config() as document:
        table: Any = document
        for part in tables:
            table = table.setdefault(part, tomlkit.table(is_super_table=part == "profiles"))
        table[name] = value
        checked = _check_values(
            {key: item for key, item in document.unwrap().items() if key in (name, "profiles")}
        )
        if name == "profile":
            checked.profile_named(value)


def unset_value(key: str) -> bool:
    """Remove a key from config.toml, even an unknown one, and return whether it was there."""
    with _editing_config() as document:
        return _remove_key(document, key.split(".")) or _remove_key(document, _split_key(key))


def approve_project_file() -> Path:
    """Let the nearest `memex.toml`, as it is now, set anything. Return its path."""
    import tomlkit

    if not (path := next(filter(Path.is_file, reversed(setting_files.project_files(Path.cwd()))), None)):
        raise NotFoundError(f"there is no {setting_files.PROJECT_FILE} in this directory")
    settings.combine([Layer(str(path), setting_files.parse_file(path, setting_files.read_text(path)))])
    with _editing_config() as document:
        document.setdefault("approved", tomlkit.table())[str(path)] = setting_files.fingerprint(path)
    return path


def starter_text() -> str:
    """Return a config.toml that names and explains every setting, and changes none."""
    import tomlkit

    lines = ["# Memex settings. Each line shows the default; remove its # to change it."]
    for name, key in settings.KEYS.items():
        default = list(key.default) if isinstance(key.default, tuple) else key.default
        lines += ["", f"# {key.description}", f"# {name} = {tomlkit.item(default).as_string()}"]
    return "\n".join(lines) + "\n"


def _absolute_pattern(pattern: str) -> str:
    """Make a pattern for directories here absolute, or it would be taken for a project's folder."""
    is_relative = pattern.startswith(".") or (pattern[0] not in "/*" and bool(glob(pattern)))  # noqa: PTH207
    return str(Path(pattern).resolve()) if is_relative else pattern


def _split_key(key: str) -> list[str]:
    """Check a key, and return the names of the tables that lead to it, and its own."""
    parts = key.lower().split(".")
    return (
        parts
        if len(parts) == 3 and parts[0] == "profiles"
        else [choose("setting", key, tuple(settings.KEYS))]
    )


def _remove_key(table: Any, path: list[str]) -> bool:
    for part in path[:-1]:
        table = table.get(part, {}) if isinstance(table, dict) else {}
    return isinstance(table, dict) and table.pop(path[-1], None) is not None


def _check_values(values: dict[str, Any]) -> settings.Settings:
    return settings.combine([Layer(str(setting_files.config_path()), values)])


@contextmanager
def _editing_config() -> Iterator["tomlkit.TOMLDocument"]:
    """Yield config.toml as a document, under a lock, and write it back if the block succeeds."""
    import tomlkit
    from filelock import FileLock

    setting_files.home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = setting_files.config_path().resolve()  # A link into a dotfiles repository stays a link.
    with FileLock(setting_files.home_folder() / "config.lock"):
        text = setting_files.read_text(path)
        setting_files.parse_file(path, text)
        document = tomlkit.parse(text)
        exclusions.Exclusions().observe_config()  # It may have been edited by hand.
        yield document
        with durable.replacing(path, private=True) as draft:  # A database URL may hold a password.
            durable.write(draft, tomlkit.dumps(document).encode())
        exclusions.after_config_change()


class Offer(NamedTuple):
    """A model that Ollama could run, and whether it is downloaded."""

    model: str
    pulled: bool


class OllamaOffers(NamedTuple):
    llm: Offer
    embedder: Offer


def ollama_offers() -> OllamaOffers | None:
    """Return the models that a running Ollama offers a new knowledge base, or None if none is running."""
    from memex.models.providers.client import ollama_models

    if (pulled := ollama_models()) is None:
        return None
    return OllamaOffers(*(Offer(model, model in pulled) for model in ("llama3.2", "nomic-embed-text")))


# The multilingual model is offered once so many passages, and such a share of all, are not English.
MIN_FOREIGN_PASSAGES, MIN_FOREIGN_SHARE = 3, 0.25


def multilingual_offer(tx: Transaction) -> str | None:
    """Return advice to switch models, if an English one has much text in other languages to read."""
    if not catalog.is_english_only(model := vectors.models(tx).current):
        return None
    foreign, total = postings.term_counter(tx)(FOREIGN), passages.totals(tx)[0]
    if foreign < max(MIN_FOREIGN_PASSAGES, MIN_FOREIGN_SHARE * total):
        return None
    return (
        f"{foreign / total:.0%} of the passages are not English, so {model} finds them only by their words; "
        f"to search them by meaning ({catalog.MULTILINGUAL_DOWNLOAD}), "
        f"run: memex model use {catalog.MULTILINGUAL.name}"
    )


def use_model_for_locale(context: "Context") -> str | None:
    """Give an empty knowledge base the multilingual model if the locale is not English, and say so.

    A model that someone chose stays. Nothing is downloaded here.
    """
    language, default = _locale_language(), settings.KEYS["model"].default
    if language in ("", "c", "posix", "en", "english") or "model" in context.settings.origins:
        return None
    with context.db.write() as tx:
        if passages.totals(tx)[0] or vectors.models(tx).current != default:
            return None
        embedding.change_model(tx, catalog.MULTILINGUAL.name, context.actor("user"))
    return (
        f"your locale's language is {language}, so the model is {catalog.MULTILINGUAL.name} "
        f"({catalog.MULTILINGUAL_DOWNLOAD}); if you write only English, run: memex model use {default}"
    )


def _locale_language() -> str:
    """Return the language of the user's messages in lower case, such as `de`, or `german` on Windows."""
    name = next(filter(None, map(os.environ.get, ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"))), None)
    with suppress(ValueError):  # Python does not know every locale's name.
        name = name or locale.getlocale()[0]
    return re.split(r"[^a-z]", (name or "").lower())[0]


def use_llm(context: "Context", name: str | None, base_url: str | None) -> None:
    """Store the choice of a provider's LLM, of the user's agent, or of neither."""
    agent = names.parse_agent_name(name or "")
    if agent and base_url:
        raise InvalidInputError(f"{agent} has no base URL; it calls what its own settings name")
    if agent and not shutil.which(agent.program):
        raise InvalidInputError(f"there is no {agent.program} on the PATH; install it and log in first")
    llm = None if agent else llm_name(name, base_url)
    context.models.allow_agent(agent)
    with context.db.write() as tx:
        properties.put(tx, llm=llm, **{names.AGENT_LLM_PROPERTY: str(agent) if agent else None})
        if not agent:
            jobs.drop_unfinished(tx, names.DISTIL_JOB_KIND)
        audit.record(tx, context.actor("user"), "use llm", str(agent or llm or "none"))


def llm_name(name: str | None, base_url: str | None) -> str | None:
    """Check an LLM's name and base URL, and return the name under which the two are stored."""
    if base_url and not name:
        raise InvalidInputError("a base URL needs an LLM, such as openai/MODEL")
    return catalog.parse_llm(name, base_url).name if name else None


def set_key(context: "Context", provider: str, key: str | None, base_url: str | None) -> str:
    """Store or remove a provider's key, and return the base URL that it is for."""
    provider = choose("provider", provider, tuple(services.PROVIDERS))
    if not base_url:
        in_use = {remote.url for remote in _remotes_in_use(context) if remote.provider == provider}
        if len(in_use) > 1:
            raise InvalidInputError(
                f"{provider} is in use at {' and '.join(sorted(in_use))}; give the key's base URL"
            )
        base_url = next(iter(in_use), None)
    url = services.url_of(provider, base_url)
    context.models.set_key(provider, url, key and key.strip())
    return url


def key_advice(context: "Context") -> list[str]:
    """Return a line for each provider in use whose key an editor's server would not have."""
    lines = (
        f"Editors hide {services.PROVIDERS[remote.provider].key_variable} from Memex; "
        f"store the key with: {keys.command_to_store(remote)} --kb {context.kb_id}"
        for remote in _remotes_in_use(context)
        if context.models.lacks_stored_key(remote)
    )
    return list(dict.fromkeys(lines))


def _remotes_in_use(context: "Context") -> list[services.Remote]:
    with context.db.read() as tx:
        values = properties.get_all(tx)
    return [remote for role in ("model", "llm") if (remote := services.parse(values.get(role, "")))]
