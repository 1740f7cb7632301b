"""The one table between errors, gRPC codes and HTTP statuses."""

from typing import NamedTuple

import grpc
from google.protobuf import any_pb2
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]
from grpc import StatusCode
from grpc_status import rpc_status

from toolsift import errors

# gRPC clients refuse more than 8 KiB of trailers, and percent-encoding triples text that is not ASCII.
_MAX_TEXT_BYTES = 1000


class Status(NamedTuple):
    grpc: StatusCode
    http: int
    reason: str


_INTERNAL = Status(StatusCode.INTERNAL, 500, "INTERNAL")
# Where errors share a code, the first one stands for it.
_TABLE: dict[type[errors.ToolsiftError], Status] = {
    errors.InvalidInputError: Status(StatusCode.INVALID_ARGUMENT, 400, "INVALID_INPUT"),
    errors.TooLargeError: Status(StatusCode.INVALID_ARGUMENT, 413, "TOO_LARGE"),
    errors.MediaTypeError: Status(StatusCode.INVALID_ARGUMENT, 415, "NOT_JSON"),
    errors.UnauthenticatedError: Status(StatusCode.UNAUTHENTICATED, 401, "UNAUTHENTICATED"),
    errors.ForbiddenError: Status(StatusCode.PERMISSION_DENIED, 403, "FORBIDDEN"),
    errors.NotFoundError: Status(StatusCode.NOT_FOUND, 404, "NOT_FOUND"),
    errors.ConflictError: Status(StatusCode.ALREADY_EXISTS, 409, "CONFLICT"),
    errors.UnknownCatalogError: Status(StatusCode.FAILED_PRECONDITION, 412, "UNKNOWN_CATALOG"),
    errors.OverloadedError: Status(StatusCode.RESOURCE_EXHAUSTED, 429, "OVERLOADED"),
    errors.UnavailableError: Status(StatusCode.UNAVAILABLE, 503, "UNAVAILABLE"),
    errors.DeadlineError: Status(StatusCode.DEADLINE_EXCEEDED, 504, "DEADLINE"),
}


def status_of(error: BaseException) -> Status:
    """The codes that report `error`. After a write has started, the gRPC code is one that no client retries."""
    if isinstance(error, errors.RelayedError):
        status = _relayed(error.http_status)
    else:
        status = next((_TABLE[kind] for kind in type(error).__mro__ if kind in _TABLE), _INTERNAL)
    if isinstance(error, errors.ToolsiftError) and error.writes_started:
        return Status(StatusCode.FAILED_PRECONDITION, status.http, "WRITE_STARTED")
    return status


def message_of(error: BaseException) -> str:
    """What a caller may read. The text of an unforeseen exception could hold anything, so it is withheld."""
    return str(error) if isinstance(error, errors.ToolsiftError) else "internal error; the log has it by request id"


def to_rpc_status(error: BaseException) -> grpc.Status:
    """A gRPC status with an `ErrorInfo`, which carries the reason and the error's own fields."""
    status = status_of(error)
    info = error_details_pb2.ErrorInfo(reason=status.reason, domain="toolsift")
    if isinstance(error, errors.RelayedError):
        info.metadata["http_status"] = str(error.http_status)
    if isinstance(error, errors.ToolsiftError):
        if error.retry_after_s is not None:
            info.metadata["retry_after_s"] = f"{error.retry_after_s:g}"
        if error.writes_started:
            info.metadata["writes_started"] = _shorten(",".join(error.writes_started))
    detail = any_pb2.Any()
    detail.Pack(info)
    message = _shorten(message_of(error))
    return rpc_status.to_status(status_pb2.Status(code=status.grpc.value[0], message=message, details=[detail]))


def from_rpc_error(failure: grpc.aio.AioRpcError) -> errors.ToolsiftError:
    """The error that a failed call stands for, as a client raises it."""
    message, info = failure.details() or failure.code().name, _error_info(failure)
    error: errors.ToolsiftError
    if "http_status" in info.metadata:
        error = errors.RelayedError(message, int(info.metadata["http_status"]))
    else:
        kinds = (kind for kind, row in _TABLE.items() if row.grpc is failure.code() and info.reason in ("", row.reason))
        error = next(kinds, errors.ToolsiftError)(message)
    if "retry_after_s" in info.metadata:
        error.retry_after_s = float(info.metadata["retry_after_s"])
    if "writes_started" in info.metadata:
        error.writes_started = tuple(info.metadata["writes_started"].split(","))
    return error


def _relayed(http_status: int) -> Status:
    unlisted = StatusCode.INVALID_ARGUMENT if 400 <= http_status < 500 else StatusCode.UNAVAILABLE
    code = next((row.grpc for row in _TABLE.values() if row.http == http_status), unlisted)
    return Status(code, http_status, "UPSTREAM")


def _error_info(failure: grpc.aio.AioRpcError) -> error_details_pb2.ErrorInfo:
    info = error_details_pb2.ErrorInfo()
    packed = dict(tuple(failure.trailing_metadata() or ())).get("grpc-status-details-bin", b"")
    for detail in status_pb2.Status.FromString(packed).details:
        detail.Unpack(info)
    return info


def _shorten(text: str) -> str:
    return text.encode(errors="replace")[:_MAX_TEXT_BYTES].decode(errors="ignore")
