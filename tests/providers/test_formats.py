"""The result of parsing does not depend on whether msgspec is installed, or in which version."""

import json

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.providers.sender import deliver, make_sender, stored
from webhook_inbox.providers import formats

text = st.text(st.characters(), max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=8,
)
documents = st.builds(json.dumps, values, ensure_ascii=st.booleans(), indent=st.sampled_from([None, 1]))


def outcome(body, exact):
    try:
        return repr(formats.parse(body, formats.JSON, exact=exact))
    except formats.UNREADABLE:
        return "unreadable"


@given(documents, st.integers(0, 3), st.booleans())
@example('\ufeff{"a": 1, "a": 1e999}', 0, False)
@example("[-0, 10.50, 1E5, 1e-999]", 0, True)
@settings(derandomize=True, deadline=None, max_examples=300)
def test_both_parsers_agree(document, cut, exact):
    body = document.encode(errors="surrogatepass")[: -cut or None]
    assert formats._QUICK_DECODERS
    quick = outcome(body, exact)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "_QUICK_DECODERS", {})
        assert outcome(body, exact) == quick


def test_an_error_of_msgspec_need_not_be_a_value_error(make_endpoint, monkeypatch):
    def decode_as_before_0_21(document):
        raise msgspec.MsgspecError("JSON is malformed")

    monkeypatch.setattr(formats, "_QUICK_DECODERS", dict.fromkeys([False, True], decode_as_before_0_21))
    sender = make_sender(make_endpoint, "stripe")
    make_sender(make_endpoint, "adyen")

    assert sender.post(sender.sign(sender.compose('\ufeff{"id": "evt_1", "type": "a"}'))).status_code == 200
    assert [event.payload for event in stored()] == [{"id": "evt_1", "type": "a"}]
    assert deliver("adyen", b"{", {}).json() == {"error": "invalid_payload"}
