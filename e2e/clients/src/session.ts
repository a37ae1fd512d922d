// The official clients behind one interface.

import { Host } from "./signin.js";

/** What to connect to, and with which client. */
export type Target = Remote | Launched;

/** An entry of a client's file. The first major version starts it, and talks on its standard streams. */
export interface Launched {
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd?: string;
}

export interface Remote {
  /** "sdk" is the first major version. The others are the second, with that way of choosing a revision. */
  client: "sdk" | "legacy" | "auto";
  url: string;
  /** Without one, the client signs in. */
  token?: string;
  /** Its person's session in the console. */
  cookie?: string;
  /** Declares elicitation and sampling, and gives these answers. */
  answers?: { form: Record<string, string>; sample: string };
}

export interface ToolCall {
  name: string;
  arguments?: Record<string, unknown>;
  _meta?: Record<string, unknown>;
}

/** The part of the API that both major versions share. */
export interface Client {
  listTools(): Promise<unknown>;
  callTool(params: ToolCall): Promise<unknown>;
  readResource(params: { uri: string }): Promise<unknown>;
  getPrompt(params: { name: string }): Promise<unknown>;
  close(): Promise<void>;
}

export interface Session {
  client: Client;
  revision: string | undefined;
}

const info = { name: "sallyport-e2e", version: "1" };

/** Loads only the package that it needs, since each takes a while. */
export async function connect(target: Target): Promise<Session> {
  if ("command" in target) {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const client = new Client(info);
    await client.connect(new StdioClientTransport(target));
    return { client, revision: undefined };
  }
  const url = new URL(target.url);
  const host = target.token === undefined ? new Host(target.cookie) : undefined;
  const options = host ? { authProvider: host } : { requestInit: { headers: { Authorization: `Bearer ${target.token}` } } };
  const { answers } = target;
  const capabilities = answers ? { elicitation: {}, sampling: {} } : {};
  const form = () => ({ action: "accept" as const, content: answers?.form });
  const sample = () => ({ role: "assistant" as const, model: "none", content: { type: "text" as const, text: answers?.sample ?? "" } });
  if (target.client === "sdk") {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    if (host) {
      const first = new StreamableHTTPClientTransport(url, options);
      await first.finishAuth((await host.turnedAway(new Client(info).connect(first))).get("code") ?? "");
    }
    const client = new Client(info, { capabilities });
    if (answers) {
      const { CreateMessageRequestSchema, ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
      client.setRequestHandler(ElicitRequestSchema, form);
      client.setRequestHandler(CreateMessageRequestSchema, sample);
    }
    const transport = new StreamableHTTPClientTransport(url, options);
    await client.connect(transport);
    return { client, revision: transport.protocolVersion };
  }
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const settings = { capabilities, versionNegotiation: { mode: target.client } };
  if (host) {
    const first = new StreamableHTTPClientTransport(url, options);
    await first.finishAuth(await host.turnedAway(new Client(info, settings).connect(first)));
  }
  const client = new Client(info, settings);
  if (answers) {
    client.setRequestHandler("elicitation/create", form);
    client.setRequestHandler("sampling/createMessage", sample);
  }
  await client.connect(new StreamableHTTPClientTransport(url, options));
  return { client, revision: client.getNegotiatedProtocolVersion() };
}
