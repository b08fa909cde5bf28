"""What a failed model request means: whether to try again, and what to tell the person."""

import random
import re
import ssl
from collections.abc import Iterator

from httpx2 import ProxyError, Response
from msgspec import Struct
from pydantic_ai import exceptions as errors

from sentinel_tui.agents.builtin.endpoint import SERVER, STALL_VARIABLE, Endpoint
from sentinel_tui.agents.builtin.network import host_and_port
from sentinel_tui.agents.protocol import AgentError, ConversationError, EndpointUnreachable
from sentinel_tui.agents.turn_errors import BAD_KEY, OVERFLOW
from sentinel_tui.clipping import start_of

FIRST_DELAY = 0.5
MAX_WAIT = 120.0
OLLAMA_ADVICE = "Raise it in Ollama's settings, or start Ollama with OLLAMA_CONTEXT_LENGTH=64000."

_OUTPUT_TOO_LARGE = re.compile(r"max_?(output_?|completion_)?tokens.{0,60}(too large|range|less than|> \d|most)", re.I)
_LATER = "Send the prompt again later, or choose another model with --model."


class ContextFull(ConversationError):
    """The prompt does not fit the model's window."""


class CutOff(Exception):
    """A stream ended before the reply did."""


class Fault(Struct, frozen=True):
    """A failed request's cause, the advice for it, and how often to retry."""

    cause: str
    advice: str
    retries: int = 0
    retry_after: float | None = None
    kind: type[AgentError] = AgentError

    def delay(self, failures: int) -> float | None:
        """How long to wait before another try, or None to give up."""
        if failures > self.retries or (self.retry_after or 0) > MAX_WAIT:
            return None
        return max(self.retry_after or 0, FIRST_DELAY * 2.0 ** (failures - 1) * random.uniform(1, 1.25))

    def error(self) -> AgentError:
        return self.kind(self.cause, self.advice, transient=self.retries > 0, retry_after=self.retry_after)


def unbilled(error: BaseException) -> bool:
    """Whether the request surely never reached a model."""
    if _redirect(error) or any(isinstance(each, ProxyError | ssl.SSLCertVerificationError) for each in _causes(error)):
        return True
    if isinstance(error, errors.ModelHTTPError):
        return not error.in_stream
    if isinstance(error, errors.ModelConnectionError):
        return error.phase in ("pool", "connect")
    return isinstance(error, errors.UserError)


def output_too_large(error: Exception) -> bool:
    return isinstance(error, errors.ModelRequestRejectedError) and bool(_OUTPUT_TOO_LARGE.search(str(error)))


def diagnose(error: Exception, endpoint: Endpoint) -> Fault:
    place, detail = endpoint.place, _detail(error, endpoint)
    match error:
        case _ if target := _redirect(error):
            return Fault(f"{place} redirects to {target!r}.", "If you trust that server, give its address instead.")
        case errors.ModelHTTPError(status_code=408 | 409, retry_after=wait):
            # The providers' own libraries retry these two as well.
            return Fault(f"{place} failed ({detail}).", _LATER, 5, wait)
        case errors.ModelHTTPError(status_code=407) if endpoint.route.proxy:
            return unreachable(error, endpoint)
        case errors.ModelHTTPError(status_code=status) if status == 413 or "Request too large" in detail:
            # OpenAI words a request above the account's tokens per minute so, as a rate limit that no wait mends.
            advice = "Start a new session with a shorter prompt, or choose another model."
            return Fault(f"The request is larger than {place} takes ({detail}).", advice, kind=ContextFull)
        case _ if unbilled(error) and not isinstance(error, errors.ModelHTTPError | errors.UserError):
            return unreachable(error, endpoint)
        case TimeoutError() | errors.ModelTimeoutError():
            advice = f"Send the prompt again, or give a slow model more seconds with {STALL_VARIABLE}."
            cause = f"{place} timed out: no answer for {endpoint.stall_seconds:g} seconds."
            return Fault(cause, advice, 1, kind=EndpointUnreachable)
        case errors.ModelConnectionError() | errors.ModelEmptyResponseError() | CutOff():
            advice = "No part of that reply was run. Check the connection, then send the prompt again."
            return Fault(
                f"The connection to {place} dropped before the reply was complete.", advice, 3, kind=EndpointUnreachable
            )
        case errors.ModelQuotaExceededError():
            return Fault(f"The account at {place} is out of credit or quota ({detail}).", "Top it up, then try again.")
        case errors.ModelRateLimitError(retry_after=wait):
            asked = ""
            if wait:
                asked = f", and asks for a wait of {wait:g} seconds"
            return Fault(f"{place} has hit its rate limit{asked}.", _LATER, 6, wait)
        case errors.ModelUnavailableError(retry_after=wait) | errors.ModelServerError(retry_after=wait):
            return Fault(f"{place} failed ({detail}).", _LATER, 5, wait)
        case errors.ModelRequestRejectedError():
            return _rejection(error, endpoint, detail)
        case errors.ModelAPIError(in_stream=True):
            return Fault(f"{place} failed during its reply ({detail}).", _LATER, 3)
    return Fault(f"The request to {place} failed ({detail}).", "Check the model's name and the server's address.")


def unreachable(error: Exception, endpoint: Endpoint) -> Fault:
    """For a connection that was never made."""
    place, route = endpoint.place, endpoint.route
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "If your network has a certificate authority of its own, name its file in SSL_CERT_FILE."
            return Fault(f"The certificate of {place} is not trusted ({cause.verify_message.rstrip('.')}).", advice)
    if route.proxy:
        proxy = f"the proxy at {host_and_port(route.proxy)} ({_detail(list(_causes(error))[-1], endpoint)})"
        advice = f"Check {route.proxy_variable}, or add the host to NO_PROXY."
        return Fault(f"Cannot connect to {place} through {proxy}.", advice, 2, kind=EndpointUnreachable)
    advice = "Check the address, the network and that it is running."
    return Fault(f"Cannot connect to {place}.", advice, 2, kind=EndpointUnreachable)


def beyond_ollama_window(endpoint: Endpoint) -> ContextFull:
    return ContextFull(f"The prompt does not fit the {endpoint.window:,} tokens of Ollama's context.", OLLAMA_ADVICE)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _rejection(error: Exception, endpoint: Endpoint, detail: str) -> Fault:
    place, model = endpoint.place, endpoint.model
    if isinstance(error, errors.ModelAuthenticationError) or BAD_KEY.search(detail):
        advice = f"Set {endpoint.key_variable} to a valid key, then try again."
        return Fault(f"{place} did not accept the key ({detail}).", advice)
    if isinstance(error, errors.ModelNotFoundError):
        hint = "that your account has it"
        if endpoint.provider == SERVER:
            hint = "that --base-url ends in /v1"
        return Fault(f"{place} does not know the model {model!r} ({detail}).", f"Check --model, and {hint}.")
    if isinstance(error, errors.ModelContextWindowExceededError) or OVERFLOW.search(detail):
        advice = "Start a new session with a shorter prompt, or choose a model with a larger context."
        return Fault(f"The prompt does not fit the context of {model} ({detail}).", advice, kind=ContextFull)
    return Fault(f"{place} rejected the request ({detail}).", "Check that the model can call tools, or try another.")


def _redirect(error: BaseException) -> str:
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, Response) and response.has_redirect_location:
        return response.headers["location"].partition("?")[0][:200]
    return ""


def _detail(error: BaseException, endpoint: Endpoint) -> str:
    """The server's own words, on one line and without the key, which some servers quote."""
    said: object = getattr(error, "body", None) or str(error) or type(error).__name__
    for name in ("error", "message"):
        if isinstance(said, dict):
            said = said.get(name, said)
    if len(endpoint.key) >= 8:
        text = str(said).replace(endpoint.key, "[key]")
    else:
        text = str(said)
    status = ""
    if isinstance(error, errors.ModelHTTPError):
        status = f"HTTP {error.status_code}: "
    return status + start_of(" ".join(text.split()), 300).rstrip(".")
