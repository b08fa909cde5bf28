// Loaded into each Node process that uses the proxy.

// Node 22 warns at each start that its use of a proxy is experimental. Node 18 rejects `--disable-warning`.
for (const print of process.listeners("warning")) {
  process.off("warning", print).on("warning", (warning) => warning.code === "UNDICI-EHPA" || print(warning));
}

// Before Node 22.21, `fetch` ignores the proxy variables, so it is given a tunnel.
const proxy = process.env.https_proxy;
if (proxy && globalThis.fetch && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const direct = (process.env.no_proxy ?? "").split(",");
  const ownFetch = globalThis.fetch;
  let tunnels;

  const isDirect = (input) => {
    try {
      const host = new URL(input.url ?? input).hostname.replace(/^\[|\]$/g, "");
      return direct.some((name) => host === name || (name.startsWith(".") && host.endsWith(name)));
    } catch {
      return true; // `fetch` reports a bad address itself.
    }
  };

  const connect = ({ hostname, protocol, port }, done) => {
    const isSecure = protocol === "https:";
    const host = hostname.includes(":") ? `[${hostname}]` : hostname;
    const path = `${host}:${port || (isSecure ? 443 : 80)}`;
    const request = require("http").request(proxy, { method: "CONNECT", path, agent: false });
    request.once("error", done).end();
    request.once("connect", (response, socket) => {
      if (response.statusCode !== 200) {
        socket.destroy();
        return done(new Error(response.statusMessage));
      }
      if (!isSecure) return done(null, socket);
      const servername = require("net").isIP(hostname) ? undefined : hostname;
      const secure = require("tls").connect({ socket, host: hostname, servername });
      secure.once("error", done).once("secureConnect", () => done(null, secure.off("error", done)));
    });
  };

  globalThis.fetch = function fetch(input, options) {
    if (isDirect(input) || options?.dispatcher) return ownFetch(input, options);
    new Headers(); // This makes Node load its HTTP client, whose class it does not export.
    const Agent = globalThis[Symbol.for("undici.globalDispatcher.1")]?.constructor;
    if (Agent?.name !== "Agent") return ownFetch(input, options); // The program has set its own, such as a mock.
    tunnels ??= new Agent({ connect });
    if (options instanceof Request) return ownFetch(new Request(input, options), { dispatcher: tunnels });
    return ownFetch(input, { ...options, dispatcher: tunnels });
  };
}
