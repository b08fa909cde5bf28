"""Pi, driven in its RPC mode. Its tools are stubs that hand each call to Sentinel."""
