"""A location is opened as the user gave it, and shown under a name that holds no key or password."""

import re
from urllib.parse import unquote

# A key may hold slashes. A colon that no port number follows tells it from a path with an @.
_LOGIN = re.compile(r"(?<=://)(?:[^/?]*@|[^/:?\[]*:(?!\d+(?:[/?]|$))[^?]*@)")
_URL_AS_OPTION = re.compile(r"/vsicurl(?:_streaming)?\?(?:.*&)?url=([^&}]*)[^}]*", re.DOTALL)
_REMOTE = re.compile(r"://|/vsi\w+\?")
_CONNECTION = re.compile(r"[A-Za-z]\w+:(?!//)")  # as GDAL's drivers for databases and web services take
_SECRET_OPTION = re.compile(
    r"""[\s,;]?\w*(?:password|passwd|pwd|secret|token|key)\s*=\s*(?:'(?:\\.|[^'])*'|"[^"]*"|\S*)""",
    re.IGNORECASE,
)
_ORACLE_LOGIN = re.compile(r"^(geor(?:aster)?:)[^/,@]*[/,][^,@]*", re.IGNORECASE)


def shown(location: str) -> str:
    """For results, reports and messages. It is never opened."""
    name = _URL_AS_OPTION.sub(lambda option: f"/vsicurl/{unquote(option[1])}", location)
    name = _LOGIN.sub("", name)
    if remote := _REMOTE.search(name):
        address, _, query = name[remote.start() :].partition("?")
        before = name[: remote.start()]
        if "=" in query or re.search("(http|ftp)s?$", before, re.IGNORECASE):  # or else it is a pattern
            # GDAL's names may enclose a URL, and go on after it.
            closing = "}" if "{" in before else '"' if '"' in before else "\0"
            name = before + address + (query[query.rindex(closing) :] if closing in query else "")
    return _ORACLE_LOGIN.sub(r"\1", _SECRET_OPTION.sub("", name)) if _CONNECTION.match(name) else name


def as_shown(text: str, *locations: str) -> str:
    """For what a library says, which quotes what it opened: these locations, or URLs that a file named."""
    for location in locations:
        text = text.replace(location, shown(location))
    text = re.sub(r"password=X+.*: ", ": ", text)  # GDAL hides one only as far as its first space
    return re.sub(r"""(?:\w+://|/vsi\w+\?)\S*[^\s'":,.)]|\bPG:[^\n]*""", lambda url: shown(url[0]), text)
