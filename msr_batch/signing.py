"""Planetary Computer's tokens. Each process gets its own, so none is in a task, a record or a result."""

from collections.abc import Callable
from urllib.parse import urlsplit

BLOB_HOSTS = ".blob.core.windows.net"
_REFUSALS = (401, 403, 409)
_private: set[tuple[str, str]] = set()  # the accounts and containers that a token has opened


def signed_if_refused[T](url: str, request: Callable[[str], T], expected: bool = True) -> T:
    """A file that is `expected` to exist may be hidden as missing, as Azure does from strangers."""
    parts = urlsplit(url)
    if not (parts.scheme.startswith("http") and parts.netloc.endswith(BLOB_HOSTS)):
        return request(url)
    container = parts.netloc.partition(".")[0], parts.path.lstrip("/").partition("/")[0]
    plain, known = url.partition("?")[0], container in _private  # a saved reply's token will have expired
    try:
        return request(f"{plain}?{_token(url, container)}" if known else url)
    except Exception as error:
        status = getattr(error.__cause__ or error, "status", 404 * isinstance(error, FileNotFoundError))
        if status not in _REFUSALS and not (status == 404 and not known and expected):
            raise
        if not (expected or known):
            raise  # a sidecar, which the user's own token may not cover
    answer = request(f"{plain}?{_token(url, container, anew=known)}")
    _private.add(container)
    return answer


def _token(url: str, container: tuple[str, str], anew: bool = False) -> str:
    """The library keeps it until a minute before it expires."""
    refused = f"{url} is missing, or access to it is refused"
    try:
        from planetary_computer import sas
    except ImportError:
        advice = "if it is Planetary Computer's, pip install 'msr-batch[planetary-computer]', on workers too"
        raise OSError(f"{refused}; {advice}") from None
    if anew:
        sas.TOKEN_CACHE.clear()
    try:
        return str(sas.get_token(*container, retry_total=4).token)
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
        raise OSError(f"{refused}, and Planetary Computer gave no token for it ({status})") from None
