"""The readers that bound their cost give what the standard library's give, wherever a chunk ends."""

import gzip
import json
import random
import zlib
from urllib.parse import parse_qsl

import pytest

from webhook_inbox.providers import formats
from webhook_inbox.providers.formats import budget, compression, forms
from webhook_inbox.providers.formats.budget import Budget, TooLarge

FORM_PIECES = [
    *(b"%", b"%4", b"%41", b"%2B", b"%26", b"%3d", b"%25", b"%5C", b"%00", b"%C3", b"%a9", b"%F0%9F", b"%98%80"),
    *(b"%ED%A0%80", b"&", b"=", b"+", b";", b"a", b"1", b"x", b"u", b"N", b"\\", b"\\x41", b"\n", b"\0", b" "),
    *(b"\xc3", b"\xa9", b"\xff", b"\xf0\x9f", b"\x98\x80", "é😀".encode()),
]


@pytest.fixture(params=[3, 4, 7, 1000])
def rng(request, monkeypatch):
    for module, name in [(budget, "CHUNK"), (forms, "CHUNK"), (compression, "_CHUNK")]:
        monkeypatch.setattr(module, name, request.param)
    return random.Random(request.param)


def test_a_form_has_the_values_that_parse_qsl_gives(rng):
    for _ in range(3000):
        body = b"".join(rng.choices(FORM_PIECES, k=rng.randrange(14)))
        expected = parse_qsl(body.decode(errors="backslashreplace"), keep_blank_values=True, errors="backslashreplace")
        assert formats.form_fields(body) == expected, body


def test_only_bytes_that_are_not_utf8_are_marks(rng):
    for _ in range(1000):
        data, counted = b"".join(rng.choices(FORM_PIECES[-7:], k=8)), Budget()
        assert budget.valid_utf8(data, counted).decode() == data.decode(errors="backslashreplace")
        assert counted.spent == len(data) - len(data.decode(errors="ignore").encode())


def some_json(rng, depth):
    """Return a value, and the value with every string made harmless."""
    text = "".join(rng.choices('[{,:"\\\\aé\n', k=rng.randrange(6)))
    if not depth or rng.random() < 0.3:
        return text, ""
    children = [some_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    if rng.random() < 0.5:
        return [value for value, _ in children], [bare for _, bare in children]
    numbered = list(enumerate(children))
    return {f"{n}{text}": value for n, (value, _) in numbered}, {n: bare for n, (_, bare) in numbered}


def test_exactly_the_marks_outside_strings_count(rng):
    for _ in range(500):
        value, bare = some_json(rng, 3)
        body = json.dumps(value, ensure_ascii=rng.random() < 0.5).encode()
        marks = sum(map(json.dumps(bare).count, "[{,:"))
        assert formats.parse(body, formats.JSON, budget=Budget(marks)) == value
        with pytest.raises(TooLarge):
            formats.parse(body, formats.JSON, budget=Budget(marks - 1))


def test_gzip_is_inflated_as_the_gzip_module_does(rng):
    pieces = [*(gzip.compress(text, mtime=0) for text in (b"", b"a" * 99, b"\0b") * 2), b"\0", bytes(9), b"x"]
    for _ in range(500):
        body = b"".join(rng.choices(pieces, k=rng.randrange(4)))[: rng.choice([None, None, -1, -12])]
        try:
            expected = gzip.decompress(body)
        except OSError, EOFError, zlib.error:
            with pytest.raises(zlib.error):
                compression.inflate(body, 1000)
            continue
        assert compression.inflate(body, len(expected)) == expected
        if expected:
            with pytest.raises(TooLarge):
                compression.inflate(body, len(expected) - 1)
