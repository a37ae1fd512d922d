// What a host application gives an official client so that it can sign in: a place for its tokens, and a browser.

/** What a client saves is of no concern to its host, and differs between the major versions. */
type Saved = never;

/** Serves both major versions as their OAuthClientProvider. The client does the discovery, the registration and the exchange. */
export class Host {
  readonly redirectUrl = "http://127.0.0.1/never-opened";
  readonly clientMetadata = {
    client_name: "sallyport-e2e",
    redirect_uris: [this.redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  };
  /** The query that the provider sent the browser back with. */
  answer: URLSearchParams | undefined;
  #registration: Saved | undefined;
  #tokens: Saved | undefined;
  #discovery: Saved | undefined;
  #verifier = "";
  readonly #cookie: string | undefined;

  /** With the cookie of a session in Sallyport's console, its person allows whatever the consent page offers first. */
  constructor(cookie: string | undefined) {
    this.#cookie = cookie;
  }

  clientInformation = () => this.#registration;
  saveClientInformation = (registration: unknown) => void (this.#registration = registration as Saved);
  tokens = () => this.#tokens;
  saveTokens = (tokens: unknown) => void (this.#tokens = tokens as Saved);
  discoveryState = () => this.#discovery;
  saveDiscoveryState = (discovery: unknown) => void (this.#discovery = discovery as Saved);
  codeVerifier = () => this.#verifier;
  saveCodeVerifier = (verifier: string) => void (this.#verifier = verifier);

  async redirectToAuthorization(page: URL): Promise<void> {
    const headers = { Cookie: this.#cookie ?? "" };
    let consent = await fetch(page, { redirect: "manual", headers });
    if (this.#cookie !== undefined) {
      const html = await consent.text();
      const found = (pattern: RegExp) => pattern.exec(html)?.[1] ?? "";
      const body = new URLSearchParams({ csrf: found(/name="csrf" value="(\w+)"/), agent: found(/<option value="(\w+)"/), answer: "allow" });
      consent = await fetch(page, { method: "POST", redirect: "manual", headers, body });
    }
    this.answer = new URL(consent.headers.get("location") ?? "").searchParams;
  }

  /** Makes a first attempt, which the client ends by sending the browser to the provider, and returns the provider's answer. */
  async turnedAway(attempt: Promise<unknown>): Promise<URLSearchParams> {
    const outcome = await attempt.then(() => new Error("the client was let in without a token"), (error: unknown) => error);
    if (this.answer === undefined) {
      throw outcome;
    }
    return this.answer;
  }
}
