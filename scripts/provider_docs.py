"""Write docs/providers.md from the providers themselves: `python -m scripts.provider_docs`."""

import dataclasses
import textwrap
from pathlib import Path

from django.conf import settings
from django.utils.text import slugify

from webhook_inbox.providers import BasicAuth, Dedupe, Hmac, Provider, Refusal, Token
from webhook_inbox.providers.registry import builtin_slugs, provider_class
from webhook_inbox.providers.rehearsal import rehearsing

PAGE = Path(__file__).parents[1] / "docs" / "providers.md"

INTRODUCTION = """\
<!-- Generated from each provider's Guide. To update it, run: python -m scripts.provider_docs -->

# Providers

Give an endpoint one of these slugs as its `provider`, and a secret. For any other sender, and for the options that
every provider takes, see [Other senders](other-senders.md).

These contracts come from the senders' documentation and SDKs, and from other receivers where those are silent. None
was checked against live traffic, and retry schedules change: send a test event before you rely on one.

To match a delivery, give [`ingest`](settings.md#endpoints) the whole payload, and the `event_id` where the sender puts
that in a header. Where a sender has no ids, the payload decides and a given id is not used. A WooCommerce delivery is
keyed on several headers, so no ingested event matches it.

## Comparison

Where the **whole body** is not signed, whoever has seen one request can change some or all of it. **Window** is how
far a signed time of sending may be off. **Rate limit** says whether an endpoint may have a `rate_limit`, which needs a
sender that retries a 429. Where a sender has several kinds of webhook, the row shows one and its section has the rest.
"""
TEST_MODE = "[Ignored at a live endpoint](handlers.md#test-mode-events), unless the option `livemode` says otherwise."
COLUMNS = (
    "Sender",
    "Slug",
    "Authenticated by",
    "Whole body signed",
    "Window",
    "A duplicate has the same",
    "Rate limit",
)
KEYS = {
    Dedupe.ID: "id",
    Dedupe.ID_OR_REJECT: "id",
    Dedupe.ID_AND_CONTENT: "id and content",
    Dedupe.CONTENT: "content",
    Dedupe.NEVER: "— (never merged)",
}


def render() -> str:
    providers = {slug: provider_class(slug)() for slug in builtin_slugs()}
    ordered = sorted(providers.items(), key=lambda entry: entry[1].label.lower())
    rows = [COLUMNS, ("---",) * len(COLUMNS), *(row(*entry) for entry in ordered)]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return "\n".join([INTRODUCTION, table, *(section(*entry) for entry in ordered)])


def row(slug: str, provider: Provider) -> tuple[str, ...]:
    window = getattr(getattr(provider.scheme, "timestamp", None), "tolerance", None)
    lifetime = provider.key_lifetime if provider.dedupe is Dedupe.CONTENT else None
    key = KEYS[provider.dedupe]
    if provider.dedupe is Dedupe.ID and not provider.id_required and provider.dedupe_without_id is Dedupe.CONTENT:
        key += ", else content"
    return (
        f"[{provider.label}](#{slugify(provider.label)})",
        f"`{slug}`",
        authentication(provider),
        "yes" if signs_the_whole_body(provider) else "**no**",
        duration(window) if window else "—",
        key + (f", within {duration(lifetime)}" if lifetime else ""),
        "yes" if provider.retries_429 else "no",
    )


def authentication(provider: Provider) -> str:
    match provider.scheme:
        case _ if not provider.can_sign(provider.generate_secret()):
            return "key pair"
        case Hmac(algorithm=algorithm):
            return f"HMAC-{algorithm.upper()}"
        case BasicAuth():
            return "password"
        case Token():
            return "token"
    return "its own scheme"


def signs_the_whole_body(provider: Provider) -> bool:
    """Find out by trying: sign a sample, and add a space to it."""
    secret, request = provider.generate_secret(), provider.compose("https://example.com/", provider.sample())
    with rehearsing(secret):
        provider.sign(request, secret)
        provider.verify(request, secret)
        try:
            provider.verify(dataclasses.replace(request, body=request.body + b" "), secret)
        except Refusal:
            return True
    return False


def duration(seconds: float) -> str:
    unit, size = next(each for each in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)) if seconds % each[1] == 0)
    return f"{seconds // size:g} {unit}"


def section(slug: str, provider: Provider) -> str:
    assert provider.guide
    extra = f", with the extra `django-webhook-inbox[{slug.replace('_', '-')}]`" if provider.requires else ""
    facts = {
        "Secret": provider.guide.secret,
        "Authenticated": provider.guide.authenticated,
        "Dedupe key": provider.guide.dedupe,
        "Retries": provider.guide.retries,
        "Test mode": TEST_MODE if provider.is_live else "",
        "Notes": provider.guide.notes,
    }
    bullets = "".join(bullet(f"**{heading}.** {text}") for heading, text in facts.items() if text)
    return f'## {provider.label}\n\n`"provider": "{slug}"`{extra}\n\n{bullets}'


def bullet(text: str) -> str:
    return (
        textwrap.fill(f"- {text}", 120, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False) + "\n"
    )


if __name__ == "__main__":
    settings.configure()
    PAGE.write_text(render(), encoding="utf-8")
