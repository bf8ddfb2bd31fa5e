"""The text layer of a PDF."""

import io
import logging

from memex.domain.errors import InvalidInputError, one_line

MARK = b"%PDF-"


def to_text(data: bytes, name: str) -> tuple[str, str | None]:
    """Return a PDF's text and its title."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        text = "\n\n".join(page.extract_text().strip() for page in reader.pages)
        title = reader.metadata.title if reader.metadata else None
    except pypdf.errors.FileNotDecryptedError:
        raise InvalidInputError(f"{name} is locked with a password; save an unlocked copy") from None
    except Exception as error:  # A damaged file can fail anywhere in the parser.
        raise InvalidInputError(f"{name} is not a readable PDF: {one_line(error)}") from error
    if not text.strip():
        raise InvalidInputError(f"{name} has no text layer; if it is a scan, run OCR on it first")

    def clean(extracted: str) -> str:
        return extracted.replace("\0", "").encode(errors="replace").decode()

    return clean(text), clean(title) if isinstance(title, str) else None
