"""Errors to and from gRPC statuses. An ErrorInfo's `reason` carries the exception's type."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from reverie.protos.errors import Exhausted, NodeLost, Unauthenticated, Unavailable
from reverie.protos.limits import MAX_MESSAGE_BYTES
from reverie.substrate.errors import DamagedFile, InvalidInput, LimitExceeded, NotFound, ReverieError
from reverie.substrate.storage import errors as storage

CODES: dict[type[ReverieError], StatusCode] = {
    ReverieError: StatusCode.INTERNAL,
    InvalidInput: StatusCode.INVALID_ARGUMENT,
    LimitExceeded: StatusCode.INVALID_ARGUMENT,
    NotFound: StatusCode.NOT_FOUND,
    DamagedFile: StatusCode.DATA_LOSS,
    Unavailable: StatusCode.UNAVAILABLE,
    NodeLost: StatusCode.UNAVAILABLE,
    Unauthenticated: StatusCode.UNAUTHENTICATED,
    Exhausted: StatusCode.RESOURCE_EXHAUSTED,
    storage.AlreadyExists: StatusCode.ALREADY_EXISTS,
    storage.InUse: StatusCode.FAILED_PRECONDITION,
    storage.DiskFull: StatusCode.RESOURCE_EXHAUSTED,
    storage.StorageFailed: StatusCode.INTERNAL,
    storage.NewerFile: StatusCode.FAILED_PRECONDITION,
    storage.OffsetGap: StatusCode.OUT_OF_RANGE,
    storage.WriterFenced: StatusCode.ABORTED,
    storage.WriterExpired: StatusCode.FAILED_PRECONDITION,
    storage.TokeniserMismatch: StatusCode.FAILED_PRECONDITION,
}
_BY_REASON = {kind.reason: kind for kind in reversed(CODES)}
_MAX_ERROR_BYTES = 1000  # a status has its message twice, escaped, in headers that gRPC caps at 8 KB


def _kind(error: ReverieError) -> type[ReverieError]:
    return next(kind for kind in type(error).__mro__ if kind in CODES)


def code_of(error: ReverieError) -> StatusCode:
    return CODES[_kind(error)]


def to_status(error: ReverieError) -> grpc.Status:
    kind = _kind(error)
    message = str(error).encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=CODES[kind].value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=kind.reason, domain="reverie"))
    result: grpc.Status = rpc_status.to_status(status)
    return result


def stated_error(failure: Any) -> ReverieError | None:
    """The error that a Reverie server gave for a failed call, be it blocking or asynchronous."""
    for key, value in failure.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            status, info = status_pb2.Status.FromString(value), error_details_pb2.ErrorInfo()
            if status.details and status.details[0].Unpack(info):
                return _BY_REASON.get(info.reason, ReverieError)(status.message)
    return None


def transport_error(failure: Any, peer: str) -> ReverieError:
    """The error for a call to `peer` that gRPC itself ended."""
    code, details = failure.code(), failure.details() or ""
    if code == StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return LimitExceeded(f"a message may hold at most {MAX_MESSAGE_BYTES:,} bytes")
    if code == StatusCode.RESOURCE_EXHAUSTED:
        return Exhausted(f"{peer} is overloaded: {details}")
    if code == StatusCode.UNIMPLEMENTED:
        return ReverieError(f"{peer} does not offer this call: upgrade it, if it is from an earlier release")
    return Unavailable(f"cannot reach {peer}: {details.rpartition('last error: ')[2]}")
