"""XML files as trees."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from detpost.base.errors import InputError
from detpost.base.text import decode_text

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']((?!utf)[\w.-]+)""", re.IGNORECASE)


def parse_xml(data: bytes) -> Element:
    """The root. Tags are in lower case, and without their namespace."""
    # Expat would do this, but it lacks the multi-byte encodings, such as GBK and Shift JIS.
    declared = _DECLARED.match(data)
    try:
        text = data.decode(declared[1].decode()) if declared else decode_text(data)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it cannot be read in the encoding that it declares: {error}.") from None
    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which labels have no use for.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, UnicodeError) as error:
        raise InputError(f"it is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def child_texts(element: Element | None) -> dict[str, str]:
    """The text of each child, by its tag."""
    children = () if element is None else reversed(element)
    return {child.tag: (child.text or "").strip() for child in children}
