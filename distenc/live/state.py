"""The two small entries that every read takes along. One change of them switches all readers at once."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache

from distenc.errors import InvalidValueError
from distenc.live import entries

_FORMAT = 1
#: The most batches that may be observed without being published.
MOST_OPEN_BATCHES = 1000

#: By the id of an open batch, the times of its first and last rows, in ticks. It lacks batches whose rows had no times.
Spans = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class State:
    """Which model and which observed batches count. Unlike the `Spans`, it seldom changes."""

    #: The number of the publish whose model counts. It is 0 before the first.
    generation: int = 0
    #: A random name of that publish. A store that was emptied counts its generations anew.
    token: str = ""
    #: The number of the latest publish or `forget` that has begun. Any earlier one may write no more.
    claim: int = 0
    #: The number of published entries. None while they are being changed, and after that was cut short.
    categories: int | None = 0
    #: The generation from which on observed sums have had their present keys and channels.
    layout: int = 0
    #: By id, the number of each *open* batch: one that has observed rows, and that the model does not hold.
    batches: dict[str, int] = field(default_factory=dict)
    #: The number of batches that have ever been opened.
    opened_batches: int = 0

    @staticmethod
    @lru_cache(maxsize=16)
    def of(entry: bytes | None) -> State:
        """The state in an entry. Without one, it is that of an empty store."""
        if entry is None:
            return State()
        fields = json.loads(entry)
        if fields.pop("format") > _FORMAT:
            raise InvalidValueError("A later release has written this store. Upgrade distenc.")
        return State(**fields)

    @property
    def entry(self) -> bytes:
        return json.dumps({"format": _FORMAT, **asdict(self)}).encode()

    @cached_property
    def open_tags(self) -> frozenset[bytes]:
        return frozenset(map(self.tag_of, self.batches))

    def tag_of(self, batch_id: str) -> bytes:
        """The bytes by which entries name an open batch."""
        return self.batches[batch_id].to_bytes(entries.TAG_SIZE, "big")

    def claimed(self) -> State:
        """The state once another job has begun to change the published entries."""
        return replace(self, claim=self.claim + 1, categories=None)

    def with_batch(self, batch_id: str) -> State:
        """The state once a batch is open. It is nearly always this very one."""
        if batch_id in self.batches:
            return self
        if len(self.batches) >= MOST_OPEN_BATCHES:
            raise InvalidValueError(
                f"{MOST_OPEN_BATCHES:,} batches are observed and not published, the most that a store takes. "
                "batch_id names the batch that will hold a row, such as its day. Publish a model that holds some."
            )
        number = self.opened_batches + 1
        return replace(self, batches={**self.batches, batch_id: number}, opened_batches=number)


def read_spans(entry: bytes | None) -> Spans:
    """The spans in their entry, if there is one."""
    return json.loads(entry.decode()) if entry else {}


def spans_entry(spans: Spans) -> bytes | None:
    """The entry of some spans. There is none without any."""
    return json.dumps(spans).encode() if spans else None


def clock_of(spans: Spans) -> float | None:
    """The time of the latest observed row, if any has had a time."""
    return max((last for _, last in spans.values()), default=None)
