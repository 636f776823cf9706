"""A webhook that takes Slack's format. Its address is a secret."""

import os
import re

from stepwatch.errors import UsageError
from stepwatch.notify.http import DeliveryError, HttpClient

_VARIABLE = "STEPWATCH_WEBHOOK_URL"


class Webhook:
    def __init__(self) -> None:
        self._url = os.environ.get(_VARIABLE, "").strip()
        if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?([/?][!-~]*)?", self._url, re.ASCII):
            raise UsageError(f"{_VARIABLE} holds no web address. Set it to that of the webhook.")
        cures = dict.fromkeys((401, 403, 404, 410), f"Check {_VARIABLE}.")
        self._client = HttpClient("The webhook", self._url, {}, cures)
        self._in_doubt = False

    def post(self, text: str) -> None:
        """Post a message. After one that may have been lost, refuse all further ones."""
        if self._in_doubt:
            raise DeliveryError("The webhook is not answering. Try again later.")
        body = {"text": text, "unfurl_links": False, "unfurl_media": False}
        try:
            self._client.send("POST", self._url, body)
        except DeliveryError as error:
            self._in_doubt = error.may_have_arrived
            raise
