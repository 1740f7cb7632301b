import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway_service.upstreams.sse import EventReader

LINES = st.lists(st.text("ab東\u2028:", min_size=1, max_size=5), min_size=1, max_size=2)


@settings(derandomize=True, deadline=None)
@given(events=st.lists(LINES, max_size=4), end=st.sampled_from(["\n", "\r\n", "\r"]), data=st.data())
def test_events_survive_any_cut_and_any_line_end(events, end, data):
    lines = [line for event in events for line in (": comment", "event: x", *(f"data:{each}" for each in event), "")]
    stream = "".join(line + end for line in lines).encode()
    edges = sorted({0, len(stream), *data.draw(st.sets(st.integers(0, len(stream))))})
    reader = EventReader()
    read = [event for start, stop in itertools.pairwise(edges) for event in reader.feed(stream[start:stop])]
    assert read == ["\n".join(event).encode() for event in events]
