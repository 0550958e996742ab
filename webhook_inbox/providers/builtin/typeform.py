from webhook_inbox.providers import Body, Guide, Header, Hmac, Provider, Stages


class Typeform(Provider):
    label = "Typeform"
    guide = Guide(
        secret="Generate one, then edit the form's webhook and paste it into the Secret field.",
        authenticated="The body. No time of sending is signed.",
        dedupe="The body's `event_id`, so a partial and a final response are two events.",
        retries="Every few minutes for ten hours after a 408, 423, 429 or 503.",
    )
    scheme = Hmac(Header("Typeform-Signature"), prefix="sha256=", encoding="base64")
    event_id = Body("event_id")
    event_type = Body("event_type")
    occurred_at = Body("form_response.submitted_at")
    object_id = Body("form_response.token")
    stages = Stages("form_response_partial", ..., without_times=True)
    retries_429 = True
    mistaken_secrets = {"tfp_": "a Typeform access token"}
    sample_type = "form_response"
    sample_payload = {"form_response": {"form_id": "sample", "token": "response_sample", "answers": []}}
