"""Offering a running Ollama to a knowledge base that has no LLM."""

from typing import TYPE_CHECKING

from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import agrees, can_ask

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase


def offer(cli: Session, kb: "KnowledgeBase", embedder_too: bool = False) -> list[str]:
    """Offer a running Ollama's models to a knowledge base without an LLM. Return the steps left to do.

    If nobody is there to answer, nothing is changed, and the step is the command that would do it.
    """
    from memex.api.support import ollama_offers

    if kb.info().llm_config or not (offers := ollama_offers()):
        return []
    llm, embedder = offers.llm, offers.embedder
    pull = [] if llm.pulled else [f"ollama pull {llm.model}"]
    if cli.flags.get("json") or not can_ask():
        command = " && ".join([*pull, f"memex kb llm ollama/{llm.model} --kb {kb.id}"])
        return [f"Ollama is running. To let it read what the rules miss, run: {command}"]
    steps = []
    if agrees(f"Ollama is running. Let its {llm.model} read what the rules miss?"):
        kb.use_llm(f"ollama/{llm.model}")
        steps = [f"Ollama does not have {llm.model} yet; run: {command}" for command in pull]
    if embedder_too and embedder.pulled and agrees(f"Embed with its {embedder.model}?"):
        kb.use_model(f"ollama/{embedder.model}")
    return steps
