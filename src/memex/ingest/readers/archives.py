"""Readers of the formats that are zip archives of XML: Word, Excel, PowerPoint and EPUB."""

import gc
import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.ingest.readers.registry import Content, InputFile, counted, numbered, reporting_damage
from memex.text import conversion, tables
from memex.text.decoding import COMPOUND_FILE_SIGNATURE, ZIP_SIGNATURE

MAX_PARTS = 20_000
# Empty ones count too, up to the last that is filled in each row and sheet.
MAX_CELLS = 5_000_000
# Over a thousand pages. mammoth needs about a kilobyte of memory for each.
MAX_WORD_TAGS = 1_000_000

_ENCRYPTED_FLAG = 1
# What programs and their templates write where the author gave no title.
_DEFAULT_TITLES = ("word document", "powerpoint presentation", "presentation", "untitled", "unknown")
# Every file that python-docx or python-pptx makes has its template's time. Other programs write zero.
_TEMPLATE_TIMES = ("2013-12-23T23:15", "2013-01-27T09:1", "1970-01-01")
_WORD_STYLES = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"
_SLIDE_TITLES = ("title", "ctrTitle")
_SLIDE_MARGINS = ("sldNum", "dt", "ftr", "hdr", "sldImg")
_EMPTY_CELL = re.compile(rb'<(?:\w{1,9}:)?c r="[^<>]*+(?<=/)>')
_EMPTY_ROW = re.compile(rb'<(?:\w{1,9}:)?row r="[^<>]*+(?:(?<=/)>|>\s*+</(?:\w{1,9}:)?row>)')
_FORMULA_WITHOUT_RESULT = re.compile(
    rb'<c (?![^<>]*t="str")[^<>]*+><f\b[^<]*+(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


class Archive:
    """The parts of a zip file, unpacked within the limits."""

    def __init__(self, file: InputFile) -> None:
        locked = InvalidInputError(f"{file.name} is locked with a password; save an unlocked copy")
        if file.data.startswith(COMPOUND_FILE_SIGNATURE):
            if "EncryptedPackage".encode("utf-16-le") in file.data:
                raise locked
            raise InvalidInputError(
                f"{file.name} is locked with a password, or in an old binary format; save it again without"
            )
        with zipfile.ZipFile(io.BytesIO(file.data)) as packed:
            members = packed.infolist()
            if len(members) > MAX_PARTS:
                raise InvalidInputError(f"{file.name} is over the limit of {MAX_PARTS:,} parts")
            size = sum(member.file_size for member in members)
            limits.check_size(f"{file.name}, once unpacked,", size, limits.DOCUMENT_BYTES)
            self.parts: dict[str, bytes] = {}
            for member in members:
                if member.flag_bits & _ENCRYPTED_FLAG:
                    raise locked
                # A part may be larger than it says, and only these methods unpack a given amount.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("it is compressed by a method that its format forbids")
                with packed.open(member) as part:
                    self.parts[member.filename] = part.read(member.file_size + 1)

    def repacked(self) -> io.BytesIO:
        """Return the checked parts as a zip file, for a library to open."""
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as packed:
            for name, part in self.parts.items():
                packed.writestr(name, part)
        return data

    def xml(self, name: str) -> Element:
        """Parse a part. Names lose their namespaces, which differ between the versions of a format."""
        if name not in self.parts:
            raise ValueError(f"it lacks {name}")
        root = ElementTree.fromstring(self.parts[name])
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root

    def related(self, name: str, *kinds: str) -> dict[str, str]:
        """Return the parts of these kinds to which an Office part refers, by the id of each reference."""
        folder, base = posixpath.split(name)
        if (index := posixpath.join(folder, "_rels", f"{base}.rels")) not in self.parts:
            return {}
        return {
            reference.attrib["Id"]: _resolve(name, reference.attrib["Target"])
            for reference in self.xml(index)
            if reference.attrib["Type"].rpartition("/")[2] in kinds
            and reference.get("TargetMode") != "External"
        }

    def main_part(self) -> str:
        """Return the name of the part with which an Office file begins."""
        for name in self.related("", "officeDocument").values():
            return name
        raise ValueError("it lacks a main part")

    def title(self) -> str | None:
        """Return the title among an Office file's properties."""
        return _given_title(self._property("title"))

    def saved_at(self) -> str | None:
        """Return when an Office file was last saved, or else made, by its properties."""
        written = filter(None, map(self._property, ("modified", "created")))
        return next((at for at in written if not at.startswith(_TEMPLATE_TIMES)), None)

    def _property(self, tag: str) -> str | None:
        names = self.related("", "core-properties").values()
        return next((self.xml(name).findtext(tag) for name in names), None)

    def count(self, pattern: str) -> int:
        """Count the parts whose names match."""
        return sum(bool(re.fullmatch(pattern, name)) for name in self.parts)


@contextmanager
def _unpacked(file: InputFile, kind: str) -> Iterator[Archive]:
    # The libraries warn of styles that they lack.
    with reporting_damage(file, kind), warnings.catch_warnings(action="ignore"):
        yield Archive(file)


def has_part(name: str, file: InputFile) -> bool:
    """True for a zip file with this part, which tells its format."""
    if file.data.startswith(ZIP_SIGNATURE) and name.encode() in file.data:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(file.data)) as packed:
            return name in packed.namelist()
    return False


def _resolve(base: str, target: str) -> str:
    """Return the name of the part at `target`, as seen from the part `base`."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(base), unquote(target))).lstrip("/")


def _given_title(title: str | None) -> str | None:
    return None if (title or "").strip().lower() in _DEFAULT_TITLES else title


def _reference_id(element: Element) -> str:
    return next(value for name, value in element.attrib.items() if name.endswith("}id"))


def _paragraph_text(paragraph: Element) -> str:
    pieces = []
    for node in paragraph.iter():
        if node.tag == "t":
            pieces.append(node.text or "")
        elif node.tag in ("br", "tab"):
            pieces.append(" ")
        elif node.tag == "rPr" and not node.get("baseline", "0").startswith(("0", "-")):
            pieces.append("^")  # Or else 10² would be 102.
    return " ".join("".join(pieces).split())


def _paragraphs(element: Element) -> list[str]:
    return list(filter(None, map(_paragraph_text, element.iter("p"))))


def _unread_objects(archive: Archive, folder: str) -> tuple[str, ...]:
    charts = archive.count(rf"{folder}/charts/chart(?:Ex)?\d*\.xml")
    embedded = archive.count(rf"{folder}/embeddings/[^/]+")
    # A chart brings its own embedded workbook.
    return counted(charts, "chart") + counted(max(0, embedded - charts), "embedded file")


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which would spend half the time on walking mammoth's growing trees."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_word(file: InputFile) -> Content:
    """Return the body with its notes and comments, then the text of diagrams, headers and footers."""
    import mammoth

    with _unpacked(file, "Word document") as archive, _without_collecting():
        if (
            sum(part.count(b"<") for name, part in archive.parts.items() if name.endswith(".xml"))
            > MAX_WORD_TAGS
        ):
            raise InvalidInputError(
                f"{file.name} is over the limit of {MAX_WORD_TAGS:,} tags; split it into parts"
            )
        page = mammoth.convert_to_html(
            archive.repacked(),
            style_map=_WORD_STYLES,
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda _: {}),
        ).value
        main = archive.main_part()
        others = archive.related(main, "diagramData", "header", "footer").values()
        lines = (line for name in sorted(set(others)) for line in _paragraphs(archive.xml(name)))
        extras = [line for line in dict.fromkeys(lines) if not line.isdecimal()]  # That is a page's number.
        unread = counted(page.count("<img"), "picture") + _unread_objects(archive, "word")
        unread += counted(archive.parts[main].count(b"<m:oMath>"), "equation")
        text = "\n\n".join([conversion.word_html_to_markdown(page), *extras])
        return Content(text, archive.title(), unread=unread, saved_at=archive.saved_at())


def read_workbook(file: InputFile) -> Content:
    """Return each sheet under its name, as tables of the values that its cells show, with its comments."""
    import openpyxl

    with _unpacked(file, "Excel workbook") as archive:
        main = archive.main_part()
        parts = archive.related(main, "worksheet")
        part_of = {
            sheet.get("name"): parts.get(_reference_id(sheet)) for sheet in archive.xml(main).iter("sheet")
        }
        formulas = 0
        for name in set(parts.values()):  # Formatting a whole column can leave a million empty rows.
            archive.parts[name] = _EMPTY_ROW.sub(b"", _EMPTY_CELL.sub(b"", archive.parts[name]))
            formulas += len(_FORMULA_WITHOUT_RESULT.findall(archive.parts[name]))
        workbook = openpyxl.load_workbook(
            archive.repacked(), read_only=True, data_only=True, keep_links=False
        )
        blocks, cells, size = [], 0, 0
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # A sheet may claim any size.
            rows = []
            for row in sheet.iter_rows():
                if (cells := cells + (len(row) or 1)) > MAX_CELLS:
                    raise InvalidInputError(
                        f"{file.name} is over the limit of {MAX_CELLS:,} cells, empty ones included, "
                        f"at the sheet {sheet.title}; split it into parts"
                    )
                shown = {
                    column: text
                    for column, cell in enumerate(row)
                    if cell.value is not None
                    and (text := tables.cell_as_shown(cell.value, cell.number_format))
                }
                if shown:  # Many cells may share one long text.
                    size += sum(map(len, shown.values()))
                    limits.check_size(f"the text of {file.name}", size, limits.DOCUMENT_BYTES)
                    rows.append(shown)
            comments = [
                f"Comment on {comment.get('ref')}: {_paragraph_text(comment)}"
                for name in archive.related(part_of[sheet.title] or "", "comments").values()
                for comment in archive.xml(name).iter("comment")
            ]
            if rows or comments:
                blocks += [f"## {sheet.title}", *tables.sheet_to_markdown(rows), *comments]
        unread = counted(formulas, "formula", " with no saved result")
        unread += counted(archive.count("xl/media/[^/]+"), "picture") + _unread_objects(archive, "xl")
        title = archive.title() or file.stem
        return Content("\n\n".join(blocks), title, unread=unread, saved_at=archive.saved_at())


def read_slides(file: InputFile) -> Content:
    """Return each slide under its number and title, with its speaker notes and comments."""
    with _unpacked(file, "PowerPoint presentation") as archive:
        main = archive.main_part()
        parts = archive.related(main, "slide")
        names = dict.fromkeys(
            parts[_reference_id(slide)] for slide in archive.xml(main).findall("sldIdLst/sldId")
        )
        blocks, titles, wordless, pictures = [], [], [], 0
        for number, name in enumerate(names, 1):
            slide = archive.xml(name)
            shapes = list(_shapes(slide))
            title = " ".join(text for role, text in shapes if role in _SLIDE_TITLES)
            body = [text for role, text in shapes if role not in _SLIDE_TITLES]
            for diagram in set(archive.related(name, "diagramData").values()):
                body += _paragraphs(archive.xml(diagram))
            if not (title or body) and archive.related(name, "image", "chart", "video", "media"):
                wordless.append(number)
            else:
                pictures += len(slide.findall(".//pic"))
            for notes in set(archive.related(name, "notesSlide").values()):
                body += [f"Speaker notes: {text}" for _, text in _shapes(archive.xml(notes), bullets=False)]
            for comments in map(archive.xml, set(archive.related(name, "comments").values())):
                texts = [*_paragraphs(comments), *(text.text for text in comments.iter("text"))]
                body += [f"Comment: {text}" for text in texts if text]
            if title or body:
                blocks += [f"## Slide {number}: {title}".removesuffix(": "), *body]
            titles.append(title)
        unread = numbered(wordless, "slide", " with only pictures") + counted(pictures, "picture")
        title = archive.title() or next(iter(titles), "") or file.stem or ""
        unread += _unread_objects(archive, "ppt")
        return Content("\n\n".join(blocks), title, unread=unread, saved_at=archive.saved_at())


def _shapes(group: Element, bullets: bool = True) -> Iterator[tuple[str | None, str]]:
    """Yield the role and the markdown of each shape and table that has text."""
    for element in group:
        if element.tag == "tbl":
            rows = [[" ".join(_paragraphs(cell)) for cell in row.iter("tc")] for row in element.iter("tr")]
            if any(map(any, rows)):
                yield None, tables.to_markdown(rows)
        elif element.tag == "sp":
            placeholder = element.find("nvSpPr/nvPr/ph")
            role = None if placeholder is None else placeholder.get("type", "body")
            lines = list(_slide_lines(element, is_list=bullets and role in ("body", "obj")))
            if lines and role not in _SLIDE_MARGINS:
                yield role, " ".join(_paragraphs(element)) if role in _SLIDE_TITLES else "\n".join(lines)
        elif element.tag != "Fallback":  # That repeats a shape for older programs.
            yield from _shapes(element, bullets)


def _slide_lines(shape: Element, is_list: bool) -> Iterator[str]:
    for paragraph in shape.iter("p"):
        if text := _paragraph_text(paragraph):
            style = paragraph.find("pPr")
            marks = set() if style is None else {mark.tag for mark in style}
            has_bullet = (is_list and "buNone" not in marks) or marks & {"buChar", "buAutoNum"}
            level = 0 if style is None else min(int(style.get("lvl", 0)), 8)
            yield f"{'  ' * level}- {text}" if has_bullet else text


def read_book(file: InputFile) -> Content:
    """Return an EPUB's chapters in the order of its spine."""
    with _unpacked(file, "EPUB book") as archive:
        main = archive.xml("META-INF/container.xml").findall(".//rootfile")[0].attrib["full-path"]
        package = archive.xml(main)
        items = {item.get("id"): item for item in package.iter("item")}
        spine = (items[entry.get("idref")] for entry in package.iter("itemref"))
        names = [
            _resolve(main, item.attrib["href"]) for item in spine if "nav" not in item.get("properties", "")
        ]
        if (index := "META-INF/encryption.xml") in archive.parts:  # Books without DRM list their fonts there.
            encrypted = {
                _resolve("", cipher.get("URI", "")) for cipher in archive.xml(index).iter("CipherReference")
            }
            if encrypted.intersection(names):
                raise InvalidInputError(f"{file.name} is encrypted with DRM; use a copy without it")
        chapters, wordless = [], []
        for name in dict.fromkeys(names):
            page = conversion.decode_page(archive.parts.get(name, b""), f"{file.name}, {name}", file.encoding)
            if text := conversion.html_to_markdown(page, local_links=False)[0]:
                chapters.append(text)
            else:
                wordless.append(posixpath.basename(name))
        pictures = sum(item.get("media-type", "").startswith("image/") for item in items.values())
        published = package.findtext("metadata//date", "").strip()
        return Content(
            "\n\n".join(chapters),
            _given_title(package.findtext("metadata//title")),
            unread=counted(len(wordless), "chapter", " without text", wordless)
            + counted(pictures, "picture"),
            saved_at=published if len(published) >= len("YYYY-MM-DD") else None,
        )
