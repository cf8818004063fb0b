"""What the indexes have answered, kept for a repeat and for --offline."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pip._internal.utils.misc import remove_auth_from_url

from refusal import Refusal


@dataclass(frozen=True)
class AnswerCache:
    folder: Path
    offline: bool

    def get(self, url: str, fetch: Callable[[], bytes], *, can_change: bool) -> bytes:
        public_url = remove_auth_from_url(url)
        file = self.folder / hashlib.sha256(public_url.encode()).hexdigest()
        if file.exists() and (self.offline or not can_change):
            return file.read_bytes()
        if self.offline:
            raise Refusal(f"{public_url} is not in the cache", "import it once without --offline")
        answer = fetch()
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as partial:
            partial.write(answer)
        Path(partial.name).replace(file)
        return answer
