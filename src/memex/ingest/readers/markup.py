"""Readers of the text formats whose markup hides the words: notebooks, mail, RTF, Org and WebVTT."""

import json
import re
from collections.abc import Iterator
from datetime import UTC
from typing import TYPE_CHECKING, Any, cast

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.ingest.readers.registry import Content, InputFile, counted, reporting_damage
from memex.text import conversion, markdown, subtitles
from memex.text.decoding import decode
from memex.text.patterns import without_colours

if TYPE_CHECKING:
    from email.message import EmailMessage

_NOTEBOOK_START = re.compile(rb'\s*+\{\s*+"(?:cells|nbformat)"')
# What a plot or a widget gives as its text.
_OBJECT_NAME = re.compile(r"<[^\n]*>")
# A progress bar redraws its line, and only the last drawing stays.
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


def is_notebook(file: InputFile) -> bool:
    return not file.suffix and bool(_NOTEBOOK_START.match(file.data)) and b'"nbformat"' in file.data


def read_notebook(file: InputFile) -> Content:
    """Return a Jupyter notebook's cells, with the code and its text outputs in fences."""
    with reporting_damage(file, "Jupyter notebook"):
        notebook = json.loads(file.text())
        if "worksheets" in notebook:
            raise InvalidInputError(f"{file.name} is in a format from before 2015; save it again in Jupyter")
        metadata = notebook.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get(
            "language"
        )
        blocks, pictures = [], []
        for number, cell in enumerate(notebook["cells"], 1):
            source, outputs = "".join(cell.get("source", "")), cell.get("outputs", ())
            blocks.append(source if cell["cell_type"] == "markdown" else _fenced(source, language or ""))
            blocks += [_output_to_markdown(output) for output in outputs]
            shown = [*cell.get("attachments", ()), *filter(_shows_a_picture, outputs)]
            pictures += [f"cell {number}"] * len(shown)
    text = markdown.storable("\n\n".join(filter(str.strip, blocks)))
    return Content(text, metadata.get("title"), unread=counted(len(pictures), "picture", names=pictures))


def _shows_a_picture(output: dict[str, Any]) -> bool:
    return any(kind.startswith("image/") or "plotly" in kind for kind in output.get("data", ()))


def _output_to_markdown(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        return _fenced(f"{output.get('ename')}: {output.get('evalue')}", "output")
    data = output.get("data", {})
    if "text/markdown" in data:
        return "".join(data["text/markdown"])
    text = "".join(output.get("text") or data.get("text/plain", ""))
    if data and (not text or _OBJECT_NAME.fullmatch(text)) and data.keys() != {"text/plain"}:
        return conversion.html_to_markdown("".join(data["text/html"]))[0] if "text/html" in data else ""
    return _fenced(_OVERWRITTEN.sub("", without_colours(text)).replace("\r", ""), "output")


def _fenced(code: str, language: str) -> str:
    fence = markdown.fence_for(code)
    return f"{fence}{language}\n{code.rstrip()}\n{fence}" if code.strip() else ""


_MAIL_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_MAIL_START = re.compile(rb"(?:[\w-]++:[^\n]*+\n(?:[ \t][^\n]*+\n)*+)*?(?i:mime-version|message-id):")
_ENCRYPTED_MAIL = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


def is_mail(file: InputFile) -> bool:
    return not file.suffix and bool(_MAIL_START.match(file.data))


def read_mail(file: InputFile) -> Content:
    """Return a mail's main headers and its body, with forwarded mails. Attachments are only named."""
    import email.policy

    # Saved by an editor, a mail may have a byte order mark.
    data = (
        file.text().encode()
        if file.data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
        else file.data
    )
    mail = email.message_from_bytes(
        data.lstrip(), policy=email.policy.default.clone(header_factory=_parse_header)
    )
    if not any(name in mail for name in _MAIL_HEADERS):
        raise InvalidInputError(f"{file.name} is damaged, or is no mail: it has no sender, date or subject")
    if mail.get_content_type() in _ENCRYPTED_MAIL:
        raise InvalidInputError(f"{file.name} is encrypted; save a decrypted copy")
    attachments: list[str] = []
    text = markdown.storable("\n\n".join(_mail_blocks(mail, file, attachments)))
    sent = mail["Date"].datetime if "Date" in mail else None
    return Content(
        text,
        _header(mail, "Subject", file) or file.stem,
        at=sent and sent.replace(tzinfo=sent.tzinfo or UTC),
        unread=counted(len(attachments), "attachment", names=attachments),
    )


def _parse_header(name: str, value: str) -> Any:
    """Parse the start of a header, since the time for that grows faster than its length."""
    import email.policy

    return email.policy.default.header_factory(name, value[: limits.LABEL_BYTES])


def _header(mail: "EmailMessage", name: str, file: InputFile) -> str:
    """Return a header's text. An old mail may have bytes in it that no charset explains."""
    values = (value for key, value in mail.raw_items() if key.lower() == name.lower())
    raw = ", ".join(" ".join(value.split()) for value in values)
    return str(
        _parse_header("Subject", decode(raw.encode(errors="surrogateescape"), file.name, file.encoding))
    )


def _mail_blocks(mail: "EmailMessage", file: InputFile, attachments: list[str]) -> Iterator[str]:
    yield "\n".join(f"{name}: {_header(mail, name, file)}" for name in _MAIL_HEADERS if name in mail)
    yield from filter(None, _body_blocks(mail, file, attachments))


def _body_blocks(part: "EmailMessage", file: InputFile, attachments: list[str]) -> Iterator[str]:
    kind = part.get_content_type()
    if part.is_multipart():
        children = cast("list[EmailMessage]", part.get_payload())
        if part.get_content_maintype() == "message":
            yield from (block for child in children for block in _mail_blocks(child, file, attachments))
            return
        bodies = [list(_body_blocks(child, file, attachments)) for child in children]
        if kind == "multipart/alternative":
            # The plain form comes first, but may only say that the mail needs HTML.
            sizes = [len(" ".join(body).split()) for body in bodies]
            bodies = [body for body, size in zip(bodies, sizes, strict=True) if size >= max(sizes) / 3][:1]
        yield from (block for body in bodies for block in body)
    elif kind.startswith("multipart/"):
        raise InvalidInputError(f"{file.name} is damaged: its parts lack the boundary that it names")
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        charset = file.encoding or conversion.codec_for(part.get_content_charset())
        text = decode(cast("bytes", part.get_payload(decode=True)), file.name, charset)
        yield conversion.html_to_markdown(text)[0] if kind == "text/html" else text.strip()
    elif not kind.endswith("-signature"):
        attachments.append(part.get_filename() or kind)


_RTF_SIGNATURE = b"{\\rtf"
_RTF_TOKEN = re.compile(
    rb"\\bin(?P<binary>\d{1,9}) ?|\\[\\{}]|\}"
    rb"|(?P<opening>\{)(?:\s*+(?:\\\*)?\\(?P<aside>footnote|shptxt|pict|objdata|title)(?![a-z]) ?)?"
)
_RTF_HEADING_STYLE = re.compile(r"(?i)\{(\\s\d++)[^{};]*?heading ([1-6]);")
_RTF_STYLE = re.compile(r"(?<!\\)(\\(?:s|outlinelevel)\d++) ?")
_RTF_OUTLINE_LEVELS = {rf"\outlinelevel{level}": level + 1 for level in range(6)}
_RTF_END_OF_CELL = re.compile(r"(?<!\\)\\par(?=[\s}]{1,9}\\cell\b|\\cell\b)")
_RTF_TABLE_ROW = re.compile(r"^(?=[^\n]*\|$)", re.MULTILINE)


def is_rtf(file: InputFile) -> bool:
    return file.data.startswith(_RTF_SIGNATURE)


def read_rtf(file: InputFile) -> Content:
    """Return the text of an RTF document, followed by its footnotes and text boxes."""
    from striprtf.striprtf import rtf_to_text

    data = file.data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not data.startswith(_RTF_SIGNATURE):
        raise InvalidInputError(f"{file.name} is damaged, or is no RTF document: it does not begin as one")
    body, asides = _take_rtf_asides(data, file.name)
    notes = b"".join(rb"\par\par{%s}" % group for kind, group in asides if kind in (b"footnote", b"shptxt"))
    titles = b"".join(group for kind, group in asides if kind == b"title")
    # The title follows a NUL, so that it is read in the document's own code page.
    source = decode(rb"%s%s\plain\uc0\u0 \uc1 %s}" % (body[:-1], notes, titles), file.name, file.encoding)
    source = _RTF_END_OF_CELL.sub("", _mark_rtf_headings(source))
    source = source.replace("{\\field", "\n{\\field")  # The library finds one link in a line.
    with reporting_damage(file, "RTF document"):
        text, _, title = rtf_to_text(source, errors="replace").rpartition("\0")
    text = re.sub(r"\n{3,}", "\n\n", _RTF_TABLE_ROW.sub("|", text.replace("\xad", "")))
    kinds = [kind for kind, _ in asides]
    pictures = kinds.count(b"pict") - body.count(rb"\nonshppict")  # That repeats one for older programs.
    unread = counted(max(0, pictures), "picture") + counted(kinds.count(b"objdata"), "embedded file")
    return Content(markdown.storable(text.strip()), markdown.storable(title), unread=unread)


def _mark_rtf_headings(source: str) -> str:
    """Begin each paragraph that has a heading's style with markdown's marks."""
    levels = {style: int(level) for style, level in _RTF_HEADING_STYLE.findall(source)} or _RTF_OUTLINE_LEVELS
    return _RTF_STYLE.sub(
        lambda style: rf"\line {'#' * levels[style[1]]} " if style[1] in levels else style[0], source
    )


def _take_rtf_asides(data: bytes, name: str) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """Return a document without the groups that striprtf would drop, and the kind and content of each."""
    groups: list[tuple[bytes | None, list[bytes]]] = [(None, [])]
    asides, position, footnotes = [], 0, 0
    while token := _RTF_TOKEN.search(data, position):
        pieces = groups[-1][1]
        pieces.append(data[position : token.start()])
        position = token.end() + int(token["binary"] or 0)
        if token["aside"] == b"footnote":
            pieces.append(b"{[^%d]}" % (footnotes := footnotes + 1))
            groups.append((b"footnote", [b"[^%d]: " % footnotes]))
        elif token["aside"]:
            groups.append((token["aside"], []))
        elif token["opening"]:
            pieces.append(b"{")
            groups.append((None, pieces))
        elif token[0] == b"}":
            if kind := groups.pop()[0]:
                asides.append((kind, b"".join(pieces)))
            else:
                pieces.append(b"}")
            if len(groups) == 1:
                return b"".join(groups[0][1]), asides
        elif not token["binary"]:
            pieces.append(token[0])
    raise InvalidInputError(f"{name} is damaged: it is cut off")


_ORG_BLOCK = re.compile(r"(?i)[ \t]*+#\+(begin|end)_(\w++)[ \t]*+(\w*)")
_ORG_KEYWORD = re.compile(r"[ \t]*+#\+(\w++):(.*)")
_ORG_HEADING = re.compile(r"(\*++)[ \t]++(.*)")
_ORG_DRAWER = re.compile(r"(?i)[ \t]*+:(?:(?:properties|logbook|end):[ \t]*|(?:custom_)?id:.*)")
_ORG_LINK = re.compile(r"\[\[([^\[\]]++)\]\[([^\[\]]++)\]\]")
_ORG_TIMESTAMP = re.compile(r"[<\[](\d{4}-\d\d-\d\d)(?: [^\s\d>\]]++)?( \d\d?:\d\d)?")
_ORG_SETTINGS = ("title", "filetags", "options", "startup", "setupfile", "results", "property", "tblfm")
_ORG_VERBATIM = ("src", "example", "export")


def read_org(file: InputFile) -> Content:
    """Return an Org file as markdown, with the title, tags and date of its keywords."""
    lines, fence = [], None
    keywords: dict[str, list[str]] = {}
    for line in file.text().split("\n"):
        block = _ORG_BLOCK.match(line)
        edge, kind = (block[1].lower(), block[2].lower()) if block else (None, None)
        if fence:
            is_end = (edge, kind) == ("end", fence)
            lines.append("```" if is_end else line)
            fence = None if is_end else fence
        elif block:
            if edge == "begin" and kind in _ORG_VERBATIM:
                lines.append(f"```{block[3]}")
                fence = kind
        elif keyword := _ORG_KEYWORD.match(line):
            keywords.setdefault(keyword[1].lower(), []).append(keyword[2].strip())
            if keyword[1].lower() not in _ORG_SETTINGS:
                lines.append(f"{keyword[1].capitalize()}:{keyword[2]}")
        elif not _ORG_DRAWER.fullmatch(line):
            lines.append(_org_line_to_markdown(line))
    title, written = " ".join(keywords.get("title", ())), keywords.get("date", [""])[0]
    stamp = _ORG_TIMESTAMP.match(written)
    return Content(
        "\n".join(lines).strip() or title,
        title or file.stem,
        tuple(re.findall(r"[^:\s]+", " ".join(keywords.get("filetags", ())))),
        at=stamp[1] + (stamp[2] or "") if stamp else written,
    )


def _org_line_to_markdown(line: str) -> str:
    line = _ORG_LINK.sub(r"[\2](\1)", line)
    if heading := _ORG_HEADING.match(line):
        return f"{'#' * min(len(heading[1]), 6)} {heading[2]}"
    if line.lstrip().startswith("|-"):
        return line.replace("+", "|")
    return line.replace("#", "\\#", 1) if line.lstrip().startswith("#") else line  # A comment is no heading.


def is_subtitles(file: InputFile) -> bool:
    return not file.suffix and file.data.removeprefix(b"\xef\xbb\xbf").startswith(b"WEBVTT")


def read_subtitles(file: InputFile) -> Content:
    """Return what WebVTT cues say, as a paragraph for each turn of a speaker."""
    with reporting_damage(file, "WebVTT file"):
        runs = subtitles.speeches(file.text())
    turns = ((f"{run.speaker}: " if run.speaker else "") + " ".join(run.lines) for run in runs)
    return Content("\n\n".join(turns), file.stem)
