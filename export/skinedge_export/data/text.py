"""The forms in which users' texts are compared."""

import functools
import re
import unicodedata


def folded(text: str) -> str:
    """In one case and one Unicode normal form, with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold()).split())


@functools.lru_cache(maxsize=4096)
def words(text: str) -> str:
    """Lower-case words, whatever stood between them."""
    kept = re.sub("['\u2019]", "", folded(text))
    return " ".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in kept).split())
