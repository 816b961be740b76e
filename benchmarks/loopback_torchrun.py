"""torchrun, with every socket on 127.0.0.1. Left to itself its store listens on all addresses."""

import os
import socket
import sys

from torch.distributed import TCPStore, run

if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
    run.main(["--master-addr", "127.0.0.1", "--master-port", str(port), "--local-addr", "127.0.0.1", *sys.argv[1:]])
