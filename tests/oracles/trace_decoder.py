"""Trace buffers written and decoded one record at a time."""

from collections import defaultdict

import numpy as np

COLUMNS = ("cta", "group", "lane", "name", "start", "duration", "payload", "instant")


def write_buffer(slots, max_events, *, spare_records=1):
    """A buffer of `slots[cta][group]` = [(cycle, event_id, kind, lane, payload), ...], with garbage in unused words."""
    shape = (len(slots), len(slots[0]), 2 * (max_events + 1 + spare_records))
    buffer = np.random.default_rng(0).integers(0, 2**64, shape, dtype=np.uint64)
    for cta, groups in enumerate(slots):
        for group, records in enumerate(groups):
            buffer[cta, group, 0] = min(len(records), max_events)
            for at, (cycle, event_id, kind, lane, payload) in enumerate(records[:max_events]):
                buffer[cta, group, 2 + 2 * at] = cycle
                buffer[cta, group, 3 + 2 * at] = event_id + 2**24 * kind + 2**28 * lane + 2**32 * payload
    return buffer.view(np.int64)


def decode(buffer, max_events, names):
    """The events, as tuples of `COLUMNS`, and the counts of what was dropped."""
    events = []
    losses = dict.fromkeys(("unmatched_begins", "unmatched_ends", "unknown_kinds", "full_slots"), 0)
    for cta, rows in enumerate(buffer.tolist()):
        slots = [row[2 : 2 + 2 * min(max(row[0], 0), max_events)] for row in rows]
        origin = min((min(slot[::2]) for slot in slots if slot), default=0)
        for group, slot in enumerate(slots):
            stacks = defaultdict(list)
            for cycle, word in zip(slot[::2], slot[1::2], strict=True):
                event_id, kind, lane, payload = (
                    word & 0xFFFFFF,
                    word >> 24 & 15,
                    word >> 28 & 15,
                    word >> 32 & 2**32 - 1,
                )
                name = names.get(event_id) or str(event_id)
                if kind == 0:
                    stacks[lane, event_id].append((cycle, payload))
                elif kind == 1 and stacks[lane, event_id]:
                    began, payload = stacks[lane, event_id].pop()
                    events.append((cta, group, lane, name, began - origin, cycle - began, payload, False))
                elif kind == 2:
                    events.append((cta, group, lane, name, cycle - origin, 0, payload, True))
                else:
                    losses["unmatched_ends" if kind == 1 else "unknown_kinds"] += 1
            losses["unmatched_begins"] += sum(map(len, stacks.values()))
            losses["full_slots"] += len(slot) == 2 * max_events
    return events, losses


def pair_flows(events, flows):
    """The positions of each edge's source and destination."""
    edges = []
    for source, destination in flows:
        for cta in sorted({event[0] for event in events}):
            by_start = sorted((event[4], at) for at, event in enumerate(events) if event[0] == cta and not event[7])
            ends = [[at for _, at in by_start if events[at][3] == name] for name in (source, destination)]
            edges += zip(*ends, strict=False)
    return edges
