"""A lock in a bucket, made of conditional writes.

Its holder rewrites the object all the time. Whoever sees it stay the same for a minute may take
it over, so no two machines' clocks are ever compared.
"""

import json
import logging
import secrets
import threading
import time
from contextlib import suppress

from tigon_models.buckets.client import Bucket, Contents
from tigon_models.errors import BucketError, BundleError, TigonError

logger = logging.getLogger(__name__)

FORMAT = 1
EXPIRY_SECONDS = 60.0
RENEWAL_SECONDS = 5.0
POLL_SECONDS = 0.5
_MAX_ATTEMPTS = 20
_NEVER_WRITTEN = Contents(b"", 0.0, '"00000000000000000000000000000000"')


class Lease:
    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket, self._name, self._url = bucket, name, f"{bucket.url}/{name}"
        self._holder = secrets.token_hex(16)
        self._writing = threading.Lock()
        self._released = threading.Event()

    def acquire(self, *, wait: bool) -> bool:
        """Without `wait`, give up as soon as another holder shows that it is alive."""
        seen, since, attempts, has_warned = None, 0.0, 0, False
        while not self._is_mine(found := self._bucket.read(self._name)):
            if found and found.data and found != seen:
                if seen and not wait:
                    return False
                seen, since = found, time.monotonic()
            if found and found.data and (silent := time.monotonic() - since) < EXPIRY_SECONDS:
                if silent > 2 * RENEWAL_SECONDS and not has_warned:
                    logger.warning("The holder of %s is silent; it expires in a minute", self._url)
                    has_warned = True
                time.sleep(POLL_SECONDS)
            elif (attempts := attempts + 1) > _MAX_ATTEMPTS:
                raise self._unsupported()
            else:
                self._bucket.write_if(self._name, self._record(), found)
        # It exists and has another tag, so both must be refused. Some servers check only one.
        if any(self._bucket.write_if(self._name, b"", wrong) for wrong in (None, _NEVER_WRITTEN)):
            raise self._unsupported()
        threading.Thread(target=self._keep, name="lease", daemon=True).start()
        return True

    def renew(self) -> None:
        """Raise unless the lock is still held. It then is for another minute."""
        if not self._replace(self._record()):
            raise BundleError(
                f"another run took over {self._url} while this one couldn't reach the bucket"
            )

    def release(self) -> None:
        self._released.set()
        with suppress(BucketError):  # it expires
            self._replace(b"")

    def _keep(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with suppress(TigonError):  # the holder finds out before its next write
                self.renew()

    def _replace(self, data: bytes) -> bool:
        with self._writing:
            # A write that is sent again after its answer was lost is refused, though it worked.
            for _ in range(_MAX_ATTEMPTS):
                if not self._is_mine(found := self._bucket.read(self._name)):
                    return False
                if self._bucket.write_if(self._name, data, found):
                    return True
        raise self._unsupported()

    def _record(self) -> bytes:
        record = {"format": FORMAT, "holder": self._holder, "renewed_at": time.time_ns()}
        return json.dumps(record).encode()

    def _is_mine(self, found: Contents | None) -> bool:
        return found is not None and self._holder.encode() in found.data

    def _unsupported(self) -> BucketError:
        return BucketError(
            f"can't lock {self._url}: the server doesn't honour conditional writes "
            "(If-Match and If-None-Match), without which two runs could overwrite each other"
        )
