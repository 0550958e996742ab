"""The partitions of Amazon SNS, and its rate limit."""

import pytest

from tests.providers import test_payments_certificates as certificates
from tests.providers.sender import stored
from tests.providers.test_payments_certificates import certificate, fetched, served, sns, sns_message
from webhook_inbox.testing import send_webhook

PARTITIONS = [
    ("aws", "eu-west-1", "amazonaws.com"),
    ("aws-us-gov", "us-gov-west-1", "amazonaws.com"),
    ("aws-cn", "cn-north-1", "amazonaws.com.cn"),
    ("aws-eusc", "eusc-de-east-1", "amazonaws.eu"),
    ("aws-iso", "us-iso-east-1", "c2s.ic.gov"),
    ("aws-iso-b", "us-isob-east-1", "sc2s.sgov.gov"),
    ("aws-iso-e", "eu-isoe-west-1", "cloud.adc-e.uk"),
    ("aws-iso-f", "us-isof-south-1", "csp.hci.ic.gov"),
]


@pytest.mark.parametrize(("partition", "region", "domain"), PARTITIONS)
def test_a_certificate_comes_only_from_the_topics_partition(settings, make_endpoint, partition, region, domain):
    settings.WEBHOOK_INBOX = {"USE_CELERY": False, "URL_FETCHER": f"{certificates.__name__}.fetch"}
    topic, url = f"arn:{partition}:sns:{region}:123456789012:orders", f"https://sns.{region}.{domain}/own.pem"
    make_endpoint("aws_sns", "aws_sns", topic)
    fetched.clear()
    served[url] = certificate(f"sns.{region}.{domain}")
    others = {other for _, _, other in PARTITIONS} - {domain} | {f"{domain}.example", f"s3.{domain}"}

    for other in others:
        assert sns(sns_message(TopicArn=topic), SigningCertURL=f"https://sns.{region}.{other}/own.pem") == 401
    assert sns(sns_message(TopicArn=topic), SigningCertURL=url) == 200

    assert (fetched, [event.account for event in stored()]) == ([url], ["123456789012"])


def test_a_rate_limit_applies_since_a_429_is_retried(make_endpoint, time_machine):
    time_machine.move_to(1_700_000_000, tick=False)
    make_endpoint("limited-sns", "aws_sns", rate_limit="1/m").full_clean()

    assert [send_webhook("limited-sns").status_code for _ in range(2)] == [200, 429]
