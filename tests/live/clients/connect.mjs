// The official TypeScript clients, behind one interface.

const PATIENCE = { timeout: 180_000 };
const IDENTITY = { name: "fumehood-tests", version: "1" };

async function firstGeneration() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const client = new Client(IDENTITY);
  return {
    ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
    ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
    client,
    callTool: (params, options) => client.callTool(params, undefined, options),
  };
}

async function secondGeneration(mode) {
  const library = await import("@modelcontextprotocol/client");
  const client = new library.Client(IDENTITY, { versionNegotiation: { mode } });
  return {
    ...library,
    ...(await import("@modelcontextprotocol/client/stdio")),
    client,
    callTool: (params, options) => client.callTool(params, options),
  };
}

const CLIENTS = {
  sdk: firstGeneration,
  client: () => secondGeneration("legacy"),
  "client-stateless": () => secondGeneration({ pin: "2026-07-28" }),
};

/** `server` is {url, token} or {command, args, env}. */
export async function connect(name, server) {
  const { client, callTool, ...library } = await CLIENTS[name]();
  const transport = server.url
    ? new library.StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: { Authorization: `Bearer ${server.token}` } },
      })
    : new library.StdioClientTransport(server);
  await client.connect(transport, PATIENCE);
  return { client, callTool: (params, options) => callTool(params, { ...PATIENCE, ...options }) };
}
