"""Pi, in its RPC mode or in its own screen. Its tools are stubs that hand each call to Sentinel."""
