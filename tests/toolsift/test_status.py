import grpc
import pytest
from grpc import StatusCode

from toolsift import errors
from toolsift.status import from_rpc_error, status_of, to_rpc_status


def across_grpc(error):
    status = to_rpc_status(error)
    trailers = grpc.aio.Metadata(*status.trailing_metadata)
    return from_rpc_error(grpc.aio.AioRpcError(status.code, grpc.aio.Metadata(), trailers, status.details))


@pytest.mark.parametrize(
    ("kind", "code", "http"),
    [
        (errors.InvalidInputError, StatusCode.INVALID_ARGUMENT, 400),
        (errors.TooLargeError, StatusCode.INVALID_ARGUMENT, 413),
        (errors.UnauthenticatedError, StatusCode.UNAUTHENTICATED, 401),
        (errors.ForbiddenError, StatusCode.PERMISSION_DENIED, 403),
        (errors.UnknownCatalogError, StatusCode.FAILED_PRECONDITION, 412),
        (errors.OverloadedError, StatusCode.RESOURCE_EXHAUSTED, 429),
        (errors.DeadlineError, StatusCode.DEADLINE_EXCEEDED, 504),
        (errors.ToolsiftError, StatusCode.INTERNAL, 500),
    ],
)
def test_an_error_has_its_codes_and_comes_out_of_grpc_as_it_went_in(kind, code, http):
    class SubclassError(kind):
        pass

    assert status_of(SubclassError("why"))[:2] == (code, http)
    received = across_grpc(SubclassError("why"))
    assert (type(received), str(received)) == (kind, "why")


@pytest.mark.parametrize(
    ("http", "code"),
    [(422, StatusCode.INVALID_ARGUMENT), (429, StatusCode.RESOURCE_EXHAUSTED), (529, StatusCode.UNAVAILABLE)],
)
def test_a_relayed_error_keeps_its_http_status_and_retry_time(http, code):
    error = errors.RelayedError("no", http)
    error.retry_after_s = 7
    assert status_of(error)[:2] == (code, http)
    received = across_grpc(error)
    assert (received.http_status, received.retry_after_s) == (http, 7)


def test_a_failure_after_a_write_is_not_retryable_and_lists_the_writes():
    error = errors.UnavailableError("the LLM went away")
    error.writes_started = ("send_mail", "pay")
    assert status_of(error)[:2] == (StatusCode.FAILED_PRECONDITION, 503)
    received = across_grpc(error)
    assert (type(received), received.writes_started) == (errors.ToolsiftError, ("send_mail", "pay"))


def test_a_lone_surrogate_in_a_message_does_not_break_the_status():
    assert str(across_grpc(errors.NotFoundError("no tool \ud800"))) == "no tool ?"
