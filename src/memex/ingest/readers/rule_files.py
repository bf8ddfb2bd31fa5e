"""Reads CLAUDE.md, AGENTS.md and Cursor's rules as single rules, and tells which editors load each."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.filesystem import repository_root
from memex.domain.names import ALWAYS, ON_REQUEST, RULE_SCHEME, TO_FILES, digest
from memex.editors import catalog
from memex.editors.base import Editor
from memex.editors.settings_files import Machine
from memex.ingest import files
from memex.ingest.readers.memory_notes import Note, read_note
from memex.text import markdown
from memex.text.secrets import redact

# The files that can be imported, from the directory that they apply to. A longer one comes first.
RULE_FILES = (
    *(".claude/rules/*.md", ".claude/CLAUDE.md", "CLAUDE.md", "CLAUDE.local.md"),
    *("AGENTS.md", "AGENTS.override.md", "GEMINI.md"),
    *(".cursor/rules/*.mdc", ".cursor/rules/*.md", ".cursorrules", "*.mdc"),
)
MAX_IMPORT_DEPTH, MAX_RULES, MAX_LEAD_IN_LENGTH = 4, 2000, 200


class Rule(NamedTuple):
    """One rule. `text` stands alone, with its heading and the files that it is for; `wording` has neither."""

    text: str
    wording: str
    title: str | None
    reach: int
    at: int

    @property
    def uri(self) -> str:
        return RULE_SCHEME + digest(" ".join(self.text.split()))


class RuleFile(NamedTuple):
    """A file of rules, which apply in `directory` of the project at `root`. A user's own have no root."""

    path: Path
    directory: Path
    root: Path | None

    @property
    def base(self) -> Path:
        return self.root or self.directory.parent

    @property
    def name(self) -> str:
        """Its path from `base`, which is the same in every clone."""
        return self.path.relative_to(self.base).as_posix()


def rule_file_at(path: Path) -> RuleFile | None:
    """Return the file's place if its name is that of a file of rules, in any letter case."""
    path = path.parent.resolve() / path.name  # CLAUDE.md may be a link to AGENTS.md.
    for editor in catalog.editors():
        for own in editor.user_rule_files(Machine.this()):
            directory = own.parent.resolve()
            for place in (directory / own.name, own.resolve()):  # It may be a link into the user's dotfiles.
                if path.is_relative_to(place):
                    return RuleFile(directory / own.name / path.relative_to(place), directory, None)
    for pattern in map(str.lower, RULE_FILES):
        for directory in path.parents if "/" in pattern else [path.parent]:
            if fnmatchcase(path.relative_to(directory).as_posix().lower(), pattern):
                return RuleFile(path, directory, _root_of(directory))
    return None


def _root_of(directory: Path) -> Path | None:
    """Return the top of a directory's project, or None for the home folder, whose rules hold everywhere."""
    home, root = Path.home().resolve(), repository_root(directory)
    if directory == home:
        return None
    return root if root and root != home else directory


def rule_files_under(folder: Path) -> list[RuleFile]:
    """Return the files of rules in a folder. In a repository, those of its subfolders count too."""
    folder = folder.resolve()
    root, patterns = _root_of(folder), list(RULE_FILES)
    directories = {folder}
    if root and repository_root(folder) == root:
        directories |= {path.parent for path in files.files_under(folder, [], [])}
    if {".cursor", ".claude"} & set(folder.parts[-2:]):
        patterns += ["rules/*", "*"]
    found = (
        path for directory in sorted(directories) for name in patterns for path in _matching(directory, name)
    )
    places = filter(None, map(rule_file_at, dict.fromkeys(found)))
    # A repository inside this one is another project.
    return [place for place in places if place.root == root or folder.is_relative_to(place.directory)]


def _matching(directory: Path, pattern: str) -> list[Path]:
    """Return the files that match a pattern. A folder of rules may have subfolders."""
    return sorted(path for path in directory.glob(pattern.replace("/*", "/**/*")) if path.is_file())


class RuleReader:
    """Reads files of rules, each once."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._parsed = cache(self._parse)
        self._loaded = cache(self._wordings_loaded)

    def rules_in(self, file: RuleFile, follow_imports: bool = True) -> list[Rule]:
        """Return the rules of a file, and then of those that it imports with `@path`."""
        top, real = file.root or Path.home().resolve(), file.path.resolve()
        # A repository's files may be a stranger's, so they must not pull in others from outside it.
        if file.root and not real.is_relative_to(top) and not rule_file_at(real):
            raise InvalidInputError(f"{file.path} is a link to something outside its project")
        note, rules, _ = self._parsed(real)
        paths = level = [real]
        for _ in range(MAX_IMPORT_DEPTH if follow_imports else 0):
            imported = dict.fromkeys(path for importer in level for path in self._parsed(importer)[2])
            level = [path for path in imported if path.is_relative_to(top) and path not in paths]
            paths = [*paths, *level]
        rules = [rule for path in paths for rule in self._parsed(path)[1]]
        if len(rules) > MAX_RULES:
            raise InvalidInputError(
                f"{file.path} has over {MAX_RULES:,} rules; if it is a document, ingest it"
            )
        reach, lead_in = _reach_of(file, note)
        return [rule._replace(text=redact(lead_in + rule.text), reach=reach) for rule in rules]

    def editors_loading(self, file: RuleFile, rule: Rule) -> list[str]:
        """Return the editors that load a rule by themselves, from this file or from a link or copy."""
        return [name for name in catalog.NAMES if rule.wording in self._loaded(name, file)]

    def _wordings_loaded(self, editor_name: str, file: RuleFile) -> set[str]:
        editor, wordings = catalog.get_editor(editor_name), set[str]()
        for path in _files_loaded(editor, file):
            with suppress(MemexError):  # What Memex cannot read, it cannot know to be a copy.
                rules = self.rules_in(file._replace(path=path), editor.follows_rule_imports)
                wordings.update(rule.wording for rule in rules)
        return wordings

    def _parse(self, path: Path) -> tuple[Note, list[Rule], list[Path]]:
        """Return a file as a note, with its own rules and the markdown files that it imports."""
        note = read_note(path, self._encoding)
        body = redact(_without_spans(_without_spans(note.body, "<!--", "-->"), *_CLAUDE_MEM_TAGS))
        body = "\n".join(map(str.rstrip, body.split("\n")))
        prose = "".join(body[start:end] for start, end in markdown.prose_spans(body, 0))
        imported = []
        for mention in _IMPORT.finditer(prose):
            with suppress(OSError, RuntimeError, ValueError):
                if (
                    mention["path"]
                    and (other := (path.parent / Path(mention["path"]).expanduser()).resolve()).is_file()
                ):
                    imported += [other] if other.suffix.lower() in (".md", ".mdc") else []
        return note, list(_cut_into_rules(body, note.at)), imported


def _files_loaded(editor: Editor, beside: RuleFile) -> list[Path]:
    """Return the files that an editor loads for the same directory as this one."""
    if beside.root is None and beside.directory != Path.home().resolve():
        own = editor.user_rule_files(Machine.this())
        return [
            path for place in own for path in ([place] if place.is_file() else _matching(place, "./*.md"))
        ]
    found = []
    for pattern in editor.rule_files:
        if matching := _matching(beside.directory, pattern):
            found += matching
        elif beside.path.relative_to(beside.directory).as_posix().lower() == pattern.lower():
            found.append(beside.path)  # Its name differs only in letter case.
    return found[:1] if editor.loads_one_rule_file else found


def _reach_of(file: RuleFile, note: Note) -> tuple[int, str]:
    """Return how widely a file's rules apply, and the words that say so before each."""
    is_always = note.first("alwaysapply").lower() == "true"
    given = [] if is_always else [*note.properties.get("globs", ()), *note.properties.get("paths", ())]
    globs = [glob for value in given if (glob := re.sub(r"""^\[|\]$|["']""", "", value).strip())]
    globs = [glob for glob in globs if glob not in ("*", "**", "**/*")]
    subfolder = file.directory.relative_to(file.root).as_posix() if file.root else "."
    places = [", ".join(globs)[:MAX_LEAD_IN_LENGTH], "" if subfolder == "." else f"{subfolder}/"]
    lead_in = f"For {' in '.join(filter(None, places))}: " if any(places) else ""
    if "alwaysapply" in note.properties and not (is_always or given):
        subject = note.first("description").rstrip(".")[:MAX_LEAD_IN_LENGTH]
        return ON_REQUEST, lead_in + (f"{subject}: " if subject else "")
    return TO_FILES if lead_in else ALWAYS, lead_in


# claude-mem writes its recent activity into CLAUDE.md.
_CLAUDE_MEM_TAGS = ("<claude-mem-context>", "</claude-mem-context>")
_IMPORT = re.compile(r"`[^`\n]*+`|(?<!\S)@(?P<path>[^\s`]{1,500}\.(?i:mdc?))\b")
_BULLET = re.compile(r"(?m)^(?P<indent> {0,3})(?:[-*+•]|\d{1,9}[.)])[ \t]+")
# Imports alone, a line across the page, or what `claude /init` opens its file with.
_NO_RULE = re.compile(r"(?:@\S++\s*+)++|[\W_]*+|This file provides guidance to .*")
_NAMES_ITS_FILE = re.compile(r"(?i)\b(?:claude|agents|gemini)\b")


def _without_spans(text: str, opening: str, closing: str) -> str:
    kept, *rest = text.split(opening)
    return kept + "".join(part.partition(closing)[2] if closing in part else opening + part for part in rest)


def _cut_into_rules(body: str, at: int) -> Iterator[Rule]:
    """Yield each paragraph and each item of a list. Code and tables stay with the words before them."""
    blocks = [*markdown.blocks(body), markdown.Block(len(body))]
    title, headings, pieces = None, dict[int, str](), list[tuple[str, str]]()

    def finish_section() -> Iterator[Rule]:
        for lead_in, text in pieces:
            if not _NO_RULE.fullmatch(wording := " ".join(text.split())):
                place = " > ".join(headings.values()).rstrip(":")[-MAX_LEAD_IN_LENGTH:]
                whole = " ".join(filter(None, (place and f"{place}:", lead_in, text)))
                yield Rule(whole, wording, None if headings else title, ALWAYS, at)
        pieces.clear()

    for block, following in pairwise(blocks):
        text = body[block.start : following.start].rstrip().lstrip("\n")
        if block.level:
            yield from finish_section()
            headings = {level: heading for level, heading in headings.items() if level < block.level}
            if block.level > 1 or block is not blocks[0]:
                headings[block.level] = block.heading
            elif not _NAMES_ITS_FILE.search(block.heading):
                title = block.heading or None
        elif text.lstrip().startswith(("```", "~~~", "|")) and pieces:
            pieces[-1] = pieces[-1][0], f"{pieces[-1][1]}\n{text}"
        elif _BULLET.match(text):
            is_introduced = pieces and _is_a_lead_in(pieces[-1][1])
            lead_in = pieces.pop()[1] if is_introduced else ""
            pieces.extend((lead_in, item) for item in _items_of(text))
        else:
            pieces.extend(("", part) for part in _lines_or_whole(text.strip()))
    yield from finish_section()


def _is_a_lead_in(text: str) -> bool:
    """True for a line such as "Never:" or "**Avoid**", without which the items below would mislead."""
    is_bold = text.startswith("**") and text.endswith("**")
    return len(text) <= MAX_LEAD_IN_LENGTH and (is_bold or text.rstrip("*_").endswith(":"))


def _items_of(listed: str) -> list[str]:
    """Return a list's items, each with what is nested in it."""
    bullets = list(_BULLET.finditer(listed))
    outer = [bullet for bullet in bullets if len(bullet["indent"]) <= len(bullets[0]["indent"]) + 1]
    ends = [*(bullet.start() for bullet in outer[1:]), len(listed)]
    return [listed[bullet.end() : end].strip() for bullet, end in zip(outer, ends, strict=True)]


def _lines_or_whole(paragraph: str) -> Sequence[str]:
    """Return a paragraph's lines if each is a sentence, as in a .cursorrules, or else the paragraph."""
    lines = [line.strip() for line in paragraph.split("\n")]
    return lines if all(line.endswith((".", "!")) and line[0].isupper() for line in lines) else [paragraph]
