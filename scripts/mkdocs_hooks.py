"""MkDocs hooks that publish the files outside docs/ to which the manual links, such as the examples.

A link such as `../examples/easy.py` works wherever the repository is browsed. With these hooks it also works in the
built manual, which gets a page for that file.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_DOCS, _PUBLISHED = "docs/", "repository/"
_RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
_sources: dict[str, str] = {}  # for each page, the path in the repository that it comes from


def _target(link: str, source: str) -> str | None:
    """Return the file in the repository to which a link leads, or None if there is none."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), link))
    return path if not path.startswith("../") and (_ROOT / path).is_file() else None


def _page_of(path: str) -> str:
    return path.removeprefix(_DOCS) if path.startswith(_DOCS) else f"{_PUBLISHED}{path.removesuffix('.md')}.md"


def _as_markdown(path: str) -> str:
    text = (_ROOT / path).read_text(encoding="utf-8")
    return text if path.endswith(".md") else f"# {path}\n\n````{Path(path).suffix.lstrip('.') or 'text'}\n{text}````\n"


def on_files(files: Files, config: Any) -> Files:
    """Add a page for each file outside docs/ that a page links to."""
    _sources.clear()
    _sources.update({file.src_uri: _DOCS + file.src_uri for file in files.documentation_pages()})
    unread = list(_sources.values())
    while unread:
        source = unread.pop()
        for link in _RELATIVE_LINK.findall(_as_markdown(source)) if source.endswith(".md") else ():
            if (path := _target(link, source)) and not path.startswith(_DOCS) and _page_of(path) not in _sources:
                _sources[_page_of(path)] = path
                files.append(File.generated(config, _page_of(path), content=_as_markdown(path)))
                unread.append(path)
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Point each link at the page that publishes its target. A broken link is left for MkDocs to report."""

    def published(link: re.Match[str]) -> str:
        path = _target(link[0], _sources[page.file.src_uri])
        return posixpath.relpath(_page_of(path), posixpath.dirname(page.file.src_uri) or ".") if path else link[0]

    return _RELATIVE_LINK.sub(published, markdown)
