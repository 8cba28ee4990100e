"""How to reach an actor's gRPC port."""

from dataclasses import dataclass, field

import grpc

from reverie.protos.limits import channel_options
from reverie.services.listening import ACTOR_NAME
from reverie.services.rpc import FIXED_WINDOW


@dataclass(frozen=True)
class Endpoint:
    address: str
    token: str = field(repr=False)  # the actor's own, so the operator's never leaves the gateway
    certificate: bytes | None = field(repr=False)

    def connect(self) -> grpc.Channel:
        options = channel_options(direct=True) + FIXED_WINDOW
        if self.certificate is None:
            return grpc.insecure_channel(self.address, options)
        options.append(("grpc.ssl_target_name_override", ACTOR_NAME))
        return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(self.certificate), options)
