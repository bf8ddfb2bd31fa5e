"""A small file of each format, with the structure that a reader must keep."""

import base64
import io
import json
import random
import zipfile

NOISE = base64.b64encode(random.Random(0).randbytes(3000)).decode()

_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_WORD = f'xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main"'
_SHEET = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{_RELATIONS}"'
_SLIDE = (
    f'xmlns="{_SCHEMAS}/presentationml/2006/main" xmlns:a="{_SCHEMAS}/drawingml/2006/main" '
    f'xmlns:r="{_RELATIONS}"'
)


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, part in parts.items():
            archive.writestr(zipfile.ZipInfo(name), part, method, compresslevel=1)
    return data.getvalue()


def _relations(*targets):
    listed = "".join(
        f'<Relationship Id="r{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{listed}</Relationships>'


def _office(main, title):
    return {
        "_rels/.rels": _relations(("officeDocument", main), ("core-properties", "docProps/core.xml")),
        "docProps/core.xml": f'<coreProperties xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<dc:title>{title}</dc:title></coreProperties>",
    }


def _word(text, style="", more=""):
    return f"<w:p><w:pPr>{style}</w:pPr><w:r><w:t>{text}</w:t>{more}</w:r></w:p>"


def _word_row(*cells):
    return "<w:tr>" + "".join(f"<w:tc>{_word(cell)}</w:tc>" for cell in cells) + "</w:tr>"


def sheet(rows):
    return f'<worksheet {_SHEET}><dimension ref="A1:XFD1048576"/><sheetData>{rows}</sheetData></worksheet>'


def row(number, *cells):
    """A cell is a text, or else the XML that follows its address."""
    written = (cell if ">" in cell else f't="inlineStr"><is><t>{cell}</t></is>' for cell in cells)
    listed = "".join(
        f'<c r="{column}{number}" {cell}</c>' for column, cell in zip("ABCDE", written, strict=False)
    )
    return f'<row r="{number}">{listed}</row>'


def _shape(role, *lines):
    body = "".join(
        f'<a:p><a:pPr lvl="{level}"/><a:r><a:t>{line}</a:t></a:r></a:p>' for level, line in enumerate(lines)
    )
    return f'<sp><nvSpPr><nvPr><ph type="{role}"/></nvPr></nvSpPr><txBody>{body}</txBody></sp>'


def _slide(*shapes):
    return f"<sld {_SLIDE}><cSld><spTree>{''.join(shapes)}</spTree></cSld></sld>"


ARCHIVES = {
    "docx": _office("word/document.xml", "Kiln handbook")
    | {
        "word/_rels/document.xml.rels": _relations(("header", "header1.xml")),
        "word/document.xml": f"<w:document {_WORD}><w:body>"
        + _word("Firing", '<w:pStyle w:val="Heading1"/>')
        + _word("# of firings: two", more='<w:footnoteReference w:id="2"/>')
        + _word("Load", '<w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr>')
        + f"<w:tbl>{_word_row('Glaze', 'Cone')}{_word_row('Celadon', '10')}</w:tbl></w:body></w:document>",
        "word/numbering.xml": f'<w:numbering {_WORD}><w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0">'
        '<w:numFmt w:val="decimal"/></w:lvl></w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>',
        "word/footnotes.xml": f'<w:footnotes {_WORD}><w:footnote w:id="2">{_word("Says Zoë.")}</w:footnote>'
        "</w:footnotes>",
        "word/header1.xml": f"<w:hdr {_WORD}>{_word('Heron Pottery')}{_word('1')}</w:hdr>",
        "word/charts/chart1.xml": "<chartSpace/>",
    },
    "xlsx": _office("xl/workbook.xml", "")
    | {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Override PartName="/xl/workbook.xml" '
        'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"/></Types>',
        "xl/workbook.xml": f'<workbook {_SHEET}><sheets><sheet name="Budget" sheetId="1" r:id="r1"/></sheets>'
        "</workbook>",
        "xl/_rels/workbook.xml.rels": _relations(("worksheet", "/xl/sheet.xml")),
        "xl/styles.xml": f'<styleSheet {_SHEET}><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/>'
        '<xf numFmtId="9"/></cellXfs></styleSheet>',
        "xl/sheet.xml": sheet(
            row(1, "Studio costs")
            + row(3, "Item", "Due", "Share", "Total")
            + row(4, "Clay | grog", 's="1"><v>46085</v>', 's="2"><v>0.25</v>', "><f>6*7</f><v>42</v>")
            + row(5, "Gas", "><f>TODAY()</f><v/>")
        ),
    },
    "pptx": _office("ppt/presentation.xml", "PowerPoint Presentation")
    | {
        "ppt/presentation.xml": f'<presentation {_SLIDE}><sldIdLst><sldId id="7" r:id="r2"/>'
        '<sldId id="8" r:id="r1"/></sldIdLst></presentation>',
        "ppt/_rels/presentation.xml.rels": _relations(("slide", "slides/a.xml"), ("slide", "slides/b.xml")),
        "ppt/slides/a.xml": _slide("<pic/>", _shape("sldNum", "2")),
        "ppt/slides/_rels/a.xml.rels": _relations(("image", "../media/tile.png")),
        "ppt/slides/b.xml": _slide(
            f"<grpSp>{_shape('body', 'More mugs', 'Blue ones')}</grpSp>",
            _shape("title", "Spring plan"),
            "<a:tbl><a:tr><a:tc><a:p><a:r><a:t>Price</a:t></a:r></a:p></a:tc></a:tr></a:tbl>",
        ),
        "ppt/slides/_rels/b.xml.rels": _relations(("notesSlide", "../notes.xml")),
        "ppt/notes.xml": _slide(_shape("body", "Mention the fair"), _shape("sldNum", "1")),
    },
    "epub": {
        "META-INF/container.xml": '<container><rootfile full-path="book/a.opf"/></container>',
        "META-INF/encryption.xml": '<encryption><CipherReference URI="book/font.otf"/></encryption>',
        "book/a.opf": "<package><metadata><title>Clay tales</title></metadata><manifest>"
        '<item id="a" href="a%20b.xhtml"/><item id="c" href="cover.xhtml"/><item id="z" href="z.xhtml"/>'
        '</manifest><spine><itemref idref="c"/><itemref idref="z"/><itemref idref="a"/></spine></package>',
        "book/a b.xhtml": "<html><body><h1>Two</h1><p>It cooled.</p></body></html>",
        "book/cover.xhtml": "<html><body><svg><image/></svg></body></html>",
        "book/z.xhtml": '<html><body><h1>One</h1><p>It was <a href="a%20b.xhtml">lit</a>.</p></body></html>',
    },
}

_NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": ["# Glaze tests\n", "Three tiles."]},
        {
            "cell_type": "code",
            "source": "# a comment\nplot()",
            "outputs": [
                {"output_type": "stream", "text": ["10%\r\x1b[32m100%\x1b[0m\n"]},
                {"output_type": "display_data", "data": {"image/png": NOISE, "text/plain": "<Figure 6x4>"}},
                {"output_type": "error", "ename": "KeyError", "evalue": "'cone'", "traceback": ["..."]},
            ],
        },
    ],
    "metadata": {"language_info": {"name": "python"}},
    "nbformat": 4,
}

_MAIL = f"""From: =?utf-8?q?Zo=C3=AB?= <zoe@example.org>
To: tern@example.org
Date: Wed, 04 Mar 2026 10:15:00 +0100
Subject: =?iso-8859-1?q?Caf=E9?=
 order
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary=outer

--outer
Content-Type: multipart/alternative; boundary=inner

--inner
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: base64

{base64.b64encode("Send 40 mugs – today.".encode()).decode()}
--inner
Content-Type: text/html

<p>Send <b>40</b> mugs today.</p>
--inner--
--outer
Content-Type: message/rfc822

From: wren@example.org
Content-Type: text/html; charset=koi8-r
Content-Transfer-Encoding: quoted-printable

<p>=E4=C1</p>
--outer
Content-Type: application/pdf; name=prices.pdf
Content-Transfer-Encoding: base64

{NOISE}
--outer--
"""

_RTF = r"""{\rtf1\ansi\ansicpg1252{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial;}}
{\stylesheet{\s1\outlinelevel0 heading 1;}}{\info{\title Caf\'e9 notes}}
\pard\s1\outlinelevel0 Firing\par
\pard Gr\'f6\'dfe \{1\} \u-10179?\u-8638? {\f1 \'c4\'e0}{\*\footnote Says Wren.}\par
{\pict\pngblip\bin3 }{\}\trowd Glaze\cell Cone\cell\row}"""

_ORG = """#+title: Studio log
#+DATE: <2026-03-02 Mon>
#+FILETAGS: :clay:kiln:
# a comment
* TODO Fire [[https://example.org/kiln][the kiln]]
:PROPERTIES:
:ID: 7
:Effort: soon
:END:
** Script
#+BEGIN_SRC sh
# heat
#+END_SRC
"""

_SUBTITLES = """WEBVTT

1
00:00:01.000 --> 00:00:03.000
Wren Heron: Shall we

2
00:00:03.000 --> 00:00:04.000
Wren Heron: ship it?

NOTE not said

00:05.000 --> 00:06.000 align:start
<v.loud Zoë>Yes &amp; <i>soon</i>,
by Friday.</v> <v Tern>No.
"""

FILES = {suffix: zipped(parts) for suffix, parts in ARCHIVES.items()} | {
    "ipynb": json.dumps(_NOTEBOOK).encode(),
    "eml": _MAIL.encode(),
    "rtf": _RTF.encode(),
    "org": _ORG.encode(),
    "vtt": _SUBTITLES.encode(),
}
