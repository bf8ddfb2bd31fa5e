"""Text that tries to act, stored in every field that a front end shows."""

SCRIPT = "<script>window.hacked=1</script>"
HTML = f"""{SCRIPT}"'><img src=/remote.png onerror="window.hacked=1">"""
ESCAPES = "\x1b]0;title\x07\x1b[41m\x9b2J\u202e"
MARKUP = "[blink]x[/nothing][@click=app.quit]y[/][link=/remote]z[/link]{{7*7}}"
LABEL = f"Squid {HTML}{ESCAPES}{MARKUP}"
LINKS = (
    "[one](javascript:window.hacked=1) [two](JaVa&#83;cript:window.hacked=1) <javascript:window.hacked=1>"
    " [three](data:text/html,x) [four](https://remote.invalid/a) <https://remote.invalid/b> [five](/remote)"
    " ![six](https://remote.invalid/c.png) ![seven](/remote.png)"
    '\n\n```"><script>\ncode\n```\n\n<iframe src="/remote"></iframe><style>* { display: none }</style>'
)
TEXT = f"{LABEL}\n\n{LINKS}"
ACTIVE_CHARACTERS = "\x1b\x07\x9b\u202e"


def fill(mx):
    kb = mx.create_kb("hostile", name=LABEL, description=LABEL)
    labels = {"folder": LABEL, "tags": [LABEL], "metadata": {LABEL: LABEL}}
    document = kb.ingest(TEXT, title=LABEL, uri=LABEL, library=LABEL, version=LABEL, **labels).uri
    kb.update(document, f"{TEXT}\n\nRevised {LABEL}", title=LABEL)
    kb.import_records([{"text": f"{n} {TEXT}", "speaker": LABEL, "thread": LABEL} for n in (1, 2)])
    kb.forget(kb.store(f"Forgotten {LABEL}", source=LABEL).uri, reason=LABEL)
    relation = {"subject": LABEL, "predicate": f"uses {MARKUP}", "object": f"Ink {HTML}"}
    kb.remember(f"Stated {LABEL}", about=[LABEL], relations=[relation], evidence=document)
    kb.remember("One that nothing else names", about=[f"Squid {SCRIPT}{ESCAPES} alone"])
    kb.journal.write_diary(LABEL, title=LABEL, summary=TEXT, content=TEXT)
    for item in kb.review.compact(kinds="page", limit=1).items:
        kb.review.submit(item.id, title=LABEL, content=f"{TEXT} [1]")
    kb.search(LABEL)
    return kb
