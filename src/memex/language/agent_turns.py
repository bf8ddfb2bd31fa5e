"""Finds the names and clean statements in a turn of a conversation with an agent.

Such a turn is mostly headings, labels, tables, code and output, where a capital shows nothing, and its prose
is full of plans and examples. So a name needs the shape of one or a place inside a sentence, and a relation
needs a clause that is nothing but a name, a verb in the present and another name.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from memex.language import entity_names, lexicon, predicates
from memex.language.phrases import thing_named
from memex.language.predicates import USER, Assertion, Thing
from memex.language.recognizers import CAPITALISED, MAX_MENTIONS, NOT_NAMES
from memex.language.sentences import MAX_SENTENCE_LENGTH, UNDECIDED, asserted_part, sentences
from memex.storage.graph.claims import Mode
from memex.text.patterns import Lazy
from memex.text.words import STOP_WORDS, is_common, word_set

MAX_LEAD_IN = 300

_FENCE = re.compile(r"(?m)^[ \t]*(?:```+|~~~+)([^`\n]*)$")
_CODE = re.compile(r"`([^`\n]{1,200})`")
_QUOTATION = re.compile(r"\"[^\"\n]*\"|“[^“”\n]*”|\bhttps?://\S+")
_BULLET = re.compile(r"[ \t]*(?:[-*+•]|\d{1,3}[.)])[ \t]+")
# A line of a program, a terminal, a log, a diff or a drawing.
_OUTPUT = re.compile(
    r"^\s*(?:[$❯⎿⏺>@{}<\[\"]|//|/\*|[-+]{3}|\d+[:\s-]\s*\d|[\w.-]+=)|[─-╿]|[{};(\[]$|[:=!]=|   |\t"
    r"|\b(?:DEBUG|INFO|WARN(?:ING)?|ERROR|FAIL(?:ED)?)\b|\.\w{1,4}:\d+:|\d:\d\d:\d\d|\", line \d"
)


class Line(NamedTuple):
    """A line without its bullet. `is_prose` is false for a heading or a table's row."""

    text: str
    is_prose: bool
    is_item: bool


def written_lines(text: str, continued: bool) -> list[Line]:
    """Return the lines that are neither code nor output. A `continued` text may begin inside a code block."""
    lines = []
    for line in _outside_fences(text, continued).split("\n"):
        bullet = _BULLET.match(line)
        rest = line[bullet.end() if bullet else 0 :].strip()
        if rest.startswith(("#", "|")):
            lines.append(Line(rest, is_prose=False, is_item=False))
        elif rest and (bullet or not line.startswith("\t")):
            plain = _CODE.sub("code", rest) if "`" in rest else rest
            if not _OUTPUT.search(plain, 1 if bullet else 0):
                lines.append(Line(rest, is_prose=True, is_item=bool(bullet)))
    return lines


def _outside_fences(text: str, continued: bool) -> str:
    parts = _FENCE.split(text)
    languages = [language.strip() for language in parts[1::2]]
    # A fence that names a language opens a block, so an odd number of bare ones before it began with a close.
    bare = next((number for number, language in enumerate(languages) if language), len(languages))
    is_inside = continued and bare % 2 == 1 and not parts[0].rstrip().endswith(":") and bool(parts[0].strip())
    kept = [] if is_inside else [parts[0]]
    for language, part in zip(languages, parts[2::2], strict=True):
        is_inside = bool(language) or not is_inside
        if not is_inside:
            kept.append(part)
    return "\n".join(kept)


_LINE_NUMBER = re.compile(r"(?::|#L)\d[\d:,L–-]{0,100}$")
_ARGUMENTS = re.compile(r"(?<=\w)\([^()]*\)$")
_SYMBOL = re.compile(r"(?:~/|\.{0,2}/|[.@])?[A-Za-z_][\w+#]*(?:(?:[-./]|::|/\.)[\w+#]+)*/?")
_COMMAND = re.compile(r"[a-z][a-z-]+(?: [a-z][a-z:-]+){1,3}")
_HAS_PARTS = re.compile(r"[^\W_](?:[-_./]|::)+[^\W_]|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
# A hash, a date, a member of a one-letter variable, or a name that was made up for an example.
_STAND_IN = re.compile(
    r"(?<![A-Za-z])(?=[a-f]*\d)[\da-f]{6,}|\d{4}-\d\d|(?:^|/)[A-Za-z]\."
    r"|[-_/][A-Za-z](?:\.\w+)?$|^[a-z]+[A-Z](?:\.\w+)?$"
    r"|(?:^|[-/])(?i:foo|baz|xyz|xxx|abc|file\d|path/to)(?![a-z])|^(?:self|this)\."
)
_NO_FIRST_WORDS = NOT_NAMES | STOP_WORDS
_KEYWORDS = word_set("return import const var func def class async await else defer raise throw type struct")
_EXTENSIONS = "[cm]?[jt]sx?|py|go|rs|rb|java|kt|swift|php|cs|cpp|sh|sql|md|jsonl?|ya?ml|toml|html|css|vue"
# Outside backticks, a hyphen, a slash or a full stop alone is ordinary punctuation.
_BARE_SYMBOL = (
    rf"(?:[\w.~-]{{1,100}}+/){{0,30}}[\w-]{{2,200}}+(?:\.[\w-]+){{0,12}}\.(?:{_EXTENSIONS})\b"
    r"|(?:\w+\.){0,12}[A-Za-z][a-z\d]*(?:_[A-Za-z\d]|[A-Z][a-z\d]|(?<=[a-z])[A-Z]{2})\w*"
    r"|[A-Z\d]+(?:_[A-Z\d]+)+|[A-Z]{2,}-\d{2,}"
)
_SYMBOL_IN_PROSE = re.compile(rf"(?<![\w/.:\\<@$-])(?:{_BARE_SYMBOL})(?![\w/-]|\.\w)")
_MAY_HAVE_A_SYMBOL = re.compile(r"[_.-]\w|[a-z][A-Z]")
_PROPER = rf"{CAPITALISED}(?: (?:(?:of|de|van|von) )?{CAPITALISED}){{0,3}}(?: v?\d+(?:\.\d+)*\b)?"
_PROPER_NAME = re.compile(rf"(?<![\w`./\\-]){_PROPER}")
_INSIDE_A_SENTENCE = re.compile(r"[a-z],? $")
# "Session B", "Step 2", "P1", "ID", "APIs", "Mid-turn", "BRAND NEW", "Use MAX_SIZE"
_NO_PROPER_NAME = re.compile(
    r"\b\w$|^\S+ \d+$|^[A-Z](?:\d+|[A-Z])$|\b[A-Z]+s$|-[a-z-]{1,60}$|^[A-Z]{4,} [A-Z ]+$|^(?=.*_).* "
)
# "The Stop hook" names a part by its label, but "the Atlas project" is a name.
_AFTER_AN_ARTICLE = re.compile(r"\b(?:[Tt]he|[Aa]n?|[Tt]his|new) $")
_FINITE_VERB = re.compile(r" (?:said|[a-z]+(?:ed|s))\b(?<! as)(?<! this)")
_RUNNING_WORDS = re.compile(r"\b[a-z]{2,},? [a-z]{2,}\b|\b[a-z]{4,}\b")
_BOLD_LABEL = re.compile(r"^\W{0,4}\*\*.*?\*\*")
_LABEL = re.compile(r"\W{0,4}\*\*.*?(?::\*\*|\*\*(?::| [-–—])) *|(?:[\w'-]+ ){0,3}[\w'-]+: +")


@lru_cache(maxsize=16_384)
def symbol_name(code: str) -> str | None:
    """Return the identifier, file or command that a piece of code names, less arguments and line numbers.

    None for an expression, a value, or a plain word, which would be found in every text that has that word.
    """
    name = _ARGUMENTS.sub("", _LINE_NUMBER.sub("", code.strip()))
    if name.lower() in lexicon.TOOLS and len(name) > 1:
        return name
    if _COMMAND.fullmatch(name):
        words = name.split()
        return name if STOP_WORDS.isdisjoint(words) and words[0] not in _KEYWORDS else None
    is_a_symbol = _SYMBOL.fullmatch(name) and _HAS_PARTS.search(name) and not _STAND_IN.search(name)
    return name if is_a_symbol and entity_names.could_be_a_name(name) else None


@lru_cache(maxsize=16_384)
def _is_ordinary(word: str) -> bool:
    """True for a word of general English, in lower case."""
    lists = (STOP_WORDS, lexicon.VERBS, lexicon.ADVERBS, lexicon.VAGUE, lexicon.TYPE_OF_NOUN, NOT_NAMES)
    return any(
        is_common(form) or any(form in listed for listed in lists) for form in (word, word.removesuffix("s"))
    )


def _is_well_known(word: str) -> bool:
    """True for a tool or a given name that is no everyday word, so that it is a name wherever it stands."""
    is_listed = word in lexicon.TOOLS or word in lexicon.GIVEN_NAMES
    return is_listed and word not in lexicon.PLAIN_WORD_TOOLS


def _is_plain(word: str, text: str) -> bool:
    """True for an ordinary word, and for one that the text also writes in lower case."""
    is_plain = _is_ordinary(word) or f" {word} " in text or (word[-1] == "s" and f" {word[:-1]} " in text)
    return is_plain and not _is_well_known(word)


def _proper_name(run: str, text: str) -> str | None:
    """Return a capitalised run as a name, or None if it is emphasis, a label or a numbered step."""
    *words, last = run.split()
    first = (words or [last])[0]
    if first.lower() in lexicon.TOOLS and (not words or not last.isalpha()):
        return run if len(run) > 1 else None
    if _NO_PROPER_NAME.search(run) or _STAND_IN.search(run) or first.lower() in _NO_FIRST_WORDS:
        return None
    return None if all(_is_plain(word, text) for word in run.lower().split()) else run


def _is_a_label(run: re.Match[str]) -> bool:
    """True for one capitalised word after an article, unless it is known or the next word says what it is."""
    word, following = run[0].lower(), re.split(r"\W", run.string[run.end() + 1 : run.end() + 20])[0]
    is_explained = word in lexicon.TOOLS or following in lexicon.TYPE_OF_NOUN or lexicon.is_a_place(word)
    is_one_word = run[0].istitle() and word.isalpha()
    return is_one_word and not is_explained and bool(_AFTER_AN_ARTICLE.search(run.string[: run.start()][-6:]))


def names_in(lines: list[Line]) -> list[Thing]:
    """Return the things that these lines name: symbols anywhere, and proper names inside sentences."""
    text = "\n".join(line.text for line in lines)
    names = list(map(symbol_name, _CODE.findall(text)))
    text = _QUOTATION.sub('""', _CODE.sub("code", text))
    for line, plain in zip(lines, text.split("\n"), strict=False):
        if _MAY_HAVE_A_SYMBOL.search(plain):
            names += map(symbol_name, _SYMBOL_IN_PROSE.findall(plain))
        prose = _BOLD_LABEL.sub("", plain)
        is_running = line.is_prose and _RUNNING_WORDS.search(prose)
        for run in _PROPER_NAME.finditer(prose if is_running else plain):
            first = run[0].partition(" ")[0]
            if is_running and _INSIDE_A_SENTENCE.search(prose, max(run.start() - 3, 0), run.start()):
                names.append(None if _is_a_label(run) else _proper_name(run[0], text))
            elif first.lower() in lexicon.TOOLS:
                names.append(first if _is_well_known(first.lower()) else None)
            elif first.lower() in lexicon.GIVEN_NAMES and _FINITE_VERB.match(run.string, run.end()):
                names.append(_proper_name(run[0], text))
    return list(map(thing_named, list(dict.fromkeys(filter(None, names)))[:MAX_MENTIONS]))


# What a name in code may be said to be, as in "the `retry` helper".
_SORTS = (
    "function|method|helper|class|struct|type|interface|field|constant|package|module|library|crate|file|tool"
    "|directory|folder|command|script|hook|handler|component|table|database|branch|service|test|workflow"
)
_OF_A_PROJECT = "|".join(noun for noun, kind in lexicon.TYPE_OF_NOUN.items() if kind == "project")
_IN_CODE = rf"`[^`\n]+`|(?:{_BARE_SYMBOL})(?:\(\))?"
_NAMED = rf"(?:[Tt]he )?(?>{_IN_CODE}|{_PROPER}|[a-z][\w.+#-]*\w)(?: (?:{_SORTS})s?\b)?"
_NAMES = rf"{_NAMED}(?:(?:, {_NAMED}){{0,8}},? and {_NAMED})?"
_ADVERBS = "now|also|already|still|currently|only|always|just|actually|correctly|directly|explicitly"
_PREDICATE = (
    rf"(?P<be>'re|'m| is| are| am)? (?P<adverbs>(?i:(?:{_ADVERBS}) ){{0,3}})(?P<verb>[A-Za-z][a-z]+)"
    r"(?:(?:(?:(?<=stores)|(?<=store))(?: [a-z]+){1,3}?(?= in ))? (?P<place>in|on|at|to|from|by|with|under))?"
    rf" (?P<objects>port \d+|{_NAMES})(?: for(?: [a-z-]+){{1,3}},? and (?P<second>{_NAMED})(?= for ))?"
    # The name must be the whole noun: "uses `git` notes" does not say that it uses git.
    r"(?=[.:!)]*$|[,;] (?!`|or\b)| [(–—-]| (?:for|to|in|on|as|from|with|via|which|that|because|so|but|instead"
    r"|when|before|after|at|here|now|[a-z]+ly)\b| and [a-z]+ (?!`))"
)
_OPENING = r"\(?(?:(?i:so|now|also|and|but|since|both|currently|btw|fyi|yes|no|note(?: that)?),? )?"
_STATEMENT = Lazy(
    rf"{_OPENING}(?:(?P<we>[Ww]e|I)"
    rf"|(?:[Tt]he|[Tt]his|[Oo]ur|[Mm]y) (?P<label>(?:[\w-]+ )?(?i:{_OF_A_PROJECT}))"
    rf"|(?P<subjects>{_NAMES}))(?: \([^()]{{1,80}}\)| in (?:{_IN_CODE}))?(?P<dash>:| [-–—])?{_PREDICATE}"
)
_RELATIVE_CLAUSE = Lazy(rf"(?<![\w`])(?P<subjects>{_IN_CODE}),? (?:which|that){_PREDICATE}")
_PLACED = Lazy(
    rf"(?<![\w`./-])(?P<symbol>{_IN_CODE})(?: (?:{_SORTS}))?(?: is(?: (?:{_ADVERBS}))?)?"
    rf"(?: defined| declared| lives)? in (?P<file>{_IN_CODE})"
)
_SOURCE_FILE = re.compile(rf"\.(?:{_EXTENSIONS})$")
_LISTED = re.compile(r",? and |, (?![^`(]*\))")
_SORT = re.compile(rf"^[Tt]he | (?:{_SORTS})s?$")
_CLAUSE_START = re.compile(r"[;:] |(?<![`)]), |,? (?:because|since|but|so) | [-–—] ")
_FILE_AFTER_IN = re.compile(r" in \S+\.[a-z]")
_SIGNS_OF_A_VERB = lexicon.THIRD_PERSON_FORMS | word_set("is are we i we're i'm we’re i’m (we both")
_SIGNS_OF_AN_OBJECT = re.compile(
    r"[a-z] (?:the )?[`A-Z]|[a-z][A-Z_.]\w|\b[Uu]s(?:es?|ing) |[sn] (?:on|to|in) "
)
# A heading, a label or a list's lead-in under which nothing is said to be so.
_SUPPOSING = re.compile(
    rf"(?i)\b(?:{UNDECIDED}|if|would|could|should|will|might|let's|imagine|suppose|say|scenarios?|examples?"
    r"|e\.g|approach\w*|propos\w+|suggest\w*|recommend\w*|pending|before|previous\w*|old|original\w*|expected"
    r"|wrong|removed|deleted)\b|'ll\b|'d\b"
)
_IMAGINING = re.compile(r"(?i)\b(?:imagine|suppose|let's say|what if|hypothetical\w*)\b")
_UNREAL = re.compile(
    r"(?i)\b(?:would|could|might|should|e\.g|for example|such as|or|(?:remov|delet|renam)(?:e|ed|ing))\b"
    r"|^(?:when|once|after)\b"
)
_NOT_THERE = re.compile(r"(?i)n't\b|'ll\b|\b(?:no|not|never|without|missing|unused|will|to \w+) ")
_REPORTS = re.compile(r"(?i)\b(?:says?|said|wrote|claim(?:s|ed)|ask(?:s|ed)|please|let's|can (?:you|we))\b")
_OF_CODE = word_set("calls created replaces manages")
# In "we call `retry`" and "we need Redis", it is the code or the task that does.
_NOT_OF_THE_USER = _OF_CODE | {"depends_on"}
_OF_CHANGES = word_set("add remove change fix update move rename switch drop get become")
_VALUES = word_set("true false nil null none undefined string int bool error")


def statements_in(lines: list[Line], section: str, by_user: bool) -> Iterator[Assertion]:
    """Yield the assertions of the sentences that cleanly relate named things.

    `section` is the path of the headings above the lines. Only a turn `by_user` speaks for "I" and "we", and
    can replace a value.
    """
    if _SUPPOSING.search(section):
        return
    reader = _Reader("\n".join(line.text for line in lines), by_user)
    heading = lead_in = ""
    for line in lines:
        if line.text.startswith("#") or (not line.is_item and _BOLD_LABEL.fullmatch(line.text.rstrip(":"))):
            heading, lead_in = line.text, ""
        elif line.is_prose:
            lead_in = lead_in if line.is_item or lead_in.endswith(":") else ""
            if _may_relate(line.text) and not _IMAGINING.search(line.text):
                label = _LABEL.match(line.text)
                context = f"{heading} {lead_in} {label[0] if label else ''}"
                for sentence in sentences(line.text):
                    if (found := reader.assertions_in(sentence)) and not _SUPPOSING.search(context):
                        yield from found
            if not line.is_item:
                lead_in = line.text.rstrip("* ")[-MAX_LEAD_IN:]
            elif line.text.endswith((":", "**")):
                lead_in = f"{lead_in} {line.text.rstrip('*')}"[-MAX_LEAD_IN:]


def _may_relate(line: str) -> bool:
    """A quick test that spares most lines the slow patterns."""
    has_a_verb = not _SIGNS_OF_A_VERB.isdisjoint(line.lower().split()) or "` and `" in line
    return bool((has_a_verb and _SIGNS_OF_AN_OBJECT.search(line)) or _FILE_AFTER_IN.search(line))


class _Reader(NamedTuple):
    """Reads the sentences of `text`, which shows which capitalised words are plain ones."""

    text: str
    by_user: bool

    def assertions_in(self, sentence: str) -> list[Assertion]:
        if len(sentence) > MAX_SENTENCE_LENGTH:
            return []
        plain = _QUOTATION.sub('""', sentence.replace("’", "'"))
        found = []
        for start in (0, *(joint.end() for joint in _CLAUSE_START.finditer(plain))):
            clause = None if plain.count("`", 0, start) % 2 else _STATEMENT.re.match(plain, start)
            if clause and not _governs_the_rest(plain[:start]):
                found += self._relations(clause.groupdict())
        for clause in _RELATIVE_CLAUSE.re.finditer(plain) if " which " in plain or " that " in plain else ():
            before = plain[: clause.start()]
            if not before.endswith((" in ", " of ", " from ", " on ")) and not _governs_the_rest(before):
                found += self._relations(clause.groupdict())
        if _FILE_AFTER_IN.search(plain):
            found += _placements(plain)
        is_asserted = found and asserted_part(sentence) == sentence and not _UNREAL.search(sentence)
        return found if is_asserted else []

    def _relations(self, clause: dict[str, str]) -> list[Assertion]:
        """Return what a clause asserts, if its verb is in the present and its nouns are names."""
        if not (wording := _wording(clause)):
            return []
        predicate = predicates.normal_form(wording)[0]
        if clause.get("we") and predicate in _NOT_OF_THE_USER:
            return []
        is_known = predicate in predicates.KNOWN or predicate == "imports"
        is_chosen = bool(clause.get("we")) and predicate == "uses"
        phrases = [*_LISTED.split(clause["objects"]), *filter(None, [clause["second"]])]
        objects = [self._thing(phrase, is_known, is_chosen) for phrase in phrases]
        if not all(objects):
            return []
        of_products = is_known and predicate not in _OF_CODE and all(map(_is_a_product, phrases))
        subjects = self._subjects(clause, is_known, of_products)
        mode: Mode | None = "change" if "now" in clause["adverbs"] else None
        mode = mode if self.by_user and "also" not in clause["adverbs"] else "add"
        return [
            predicates.make_assertion(subject, wording, target, mode)
            for subject in subjects
            for target in objects
            if subject and target and all(subjects)
            # A version would end the one before it, and an agent's turn ends nothing.
            if self.by_user or not entity_names.family_of(target.name).endswith(entity_names.NUMBERED)
        ]

    def _subjects(self, clause: dict[str, str], is_known: bool, of_products: bool) -> list[Thing | None]:
        """Return a clause's subjects. A weak one, such as "the service", counts only beside products."""
        if clause.get("we"):
            return [USER] if self.by_user and is_known else []
        if label := clause.get("label"):
            is_named = is_known and " " in label and not _is_ordinary(label.split()[0].lower())
            return [thing_named(label)] if of_products or is_named else []
        phrase = clause["subjects"]
        if not re.match(rf"(?:[Tt]he )?(?:{_IN_CODE})", phrase):
            may_only_open = phrase.istitle() and not re.search(rf"[a-z] {re.escape(phrase)}\b", self.text)
            is_weak = may_only_open and not _is_well_known(phrase.split()[0].lower())
            if clause.get("dash") or (is_weak and not of_products):
                return []
        return [self._thing(part, is_known, is_chosen=False) for part in _LISTED.split(phrase)]

    def _thing(self, phrase: str, is_known: bool, is_chosen: bool) -> Thing | None:
        """Return what a noun phrase names, if anything.

        An uncommon plain word is a name too if it `is_chosen`, as after "we use", or is in backticks beside a
        verb that `is_known`.
        """
        bare = _SORT.sub("", phrase)
        word = bare.strip("`")
        if re.fullmatch(_IN_CODE, bare):
            name = symbol_name(word)
        elif word[0].isupper():
            name = _proper_name(word, self.text)
        else:
            name = word if _is_well_known(word) or word.startswith("port ") else None
        may_be_plain = (is_chosen and not phrase.startswith("the ")) or (is_known and word != bare)
        if not name and may_be_plain and re.fullmatch(r"[a-z][a-z\d-]{2,}", word):
            name = None if _is_ordinary(word) or word in _VALUES or _STAND_IN.search(word) else word
        return thing_named(name) if name else None


def _governs_the_rest(opening: str) -> bool:
    """True if a sentence opens with an order or a report, so that the rest is only wanted or quoted."""
    firsts = (
        re.sub(r"^\W+", "", clause).lower().partition(" ")[0] for clause in _CLAUSE_START.split(opening)
    )
    is_an_order = any(word in lexicon.VERBS and lexicon.VERBS[word].form == "base" for word in firsts)
    return is_an_order or bool(_REPORTS.search(opening))


def _placements(sentence: str) -> Iterator[Assertion]:
    """Yield what "`parse` in `reader.py`" takes for granted, unless it is ordered or denied."""
    for placed in _PLACED.re.finditer(sentence):
        symbol, file = (symbol_name(code.strip("`")) for code in placed.group("symbol", "file"))
        if not symbol or not file or _SOURCE_FILE.search(symbol) or not _SOURCE_FILE.search(file):
            continue
        before = sentence[: placed.start()]
        if not _governs_the_rest(before) and not _NOT_THERE.search(before):
            yield predicates.make_assertion(thing_named(symbol), "is_in", thing_named(file), "add")


def _is_a_product(phrase: str) -> bool:
    """True for a tool or a proper name, as opposed to a detail of someone's code."""
    is_a_detail = re.search(r"[_(/]|\.\w+`|^[a-z]+[A-Z]|`[^` A-Z]*+[ A-Z][^`]*+`", phrase)
    return not is_a_detail or phrase.strip("`").lower() in lexicon.TOOLS


def _wording(clause: dict[str, str]) -> str | None:
    """Return the predicate's wording, or None if the verb is unknown, past, or does not fit its subject."""
    word, place = clause["verb"].lower(), clause["place"]
    verb = lexicon.VERBS.get(word)
    if not verb or (word != clause["verb"] and not clause.get("dash")):
        return None
    if word in ("lives", "defined") and place == "in" and re.search(r"[`./]", clause["objects"]):
        return "is_in"
    if clause["be"] and verb.form in ("ed", "participle"):
        if place == "by" or (verb.lemma, place) == ("call", "from"):
            return f"{word} by"
        return _with_place(word, place) if place else None
    is_plural = clause.get("we") or " and " in (clause.get("subjects") or "")
    # An entry such as "`app.py` - Adds `retry`" lists a change, and does not say what holds.
    if verb.form != ("ing" if clause["be"] else "base" if is_plural else "s") or verb.lemma in _OF_CHANGES:
        return None
    return _with_place(lexicon.third_person(verb.lemma), place) if place else lexicon.third_person(verb.lemma)


def _with_place(verb: str, place: str) -> str | None:
    """Join a verb to its preposition. "At" and "with" say little, except in a known predicate."""
    wording = f"{verb} {place}"
    is_known = predicates.normal_form(wording)[0] in predicates.KNOWN
    return wording if is_known or place not in ("at", "with") else None
