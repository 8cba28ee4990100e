"""A gRPC server that sends back what it gets: the least that a round trip can cost."""

from concurrent.futures import ThreadPoolExecutor

import grpc

if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1))
    echo: "grpc.RpcMethodHandler[bytes, bytes]" = grpc.stream_stream_rpc_method_handler(
        lambda requests, _: requests
    )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("echo", {"Echo": echo})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"Ready on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
