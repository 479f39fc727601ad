/** One channel, with the credentials, deadlines and retries that every call shares. */

import { readFileSync } from "node:fs";
import * as grpc from "@grpc/grpc-js";
import { join, type Splitter, whole } from "./chunks.js";

/** Paths of PEM files. Without `ca` Node's default roots apply. `cert` and `key` identify the client. */
export interface Tls {
  ca?: string;
  cert?: string;
  key?: string;
}

export interface ClientOptions {
  tls?: Tls;
  token?: string;
  /** The deadline of each unary call. 10,000 unless given. */
  timeoutMs?: number;
}

export interface CallOptions {
  timeoutMs?: number;
  /** Written to the sidecar's log with this call. */
  requestId?: string;
}

/** A message in which any field may be left out. */
export type Input<T> = T extends Date | string | number | boolean | undefined
  ? T
  : T extends (infer Item)[]
    ? Input<Item>[]
    : { [Key in keyof T]?: Input<T[Key]> };

/** A method with one response. A large batch goes as several calls, each with the timeout. */
export type Unary<Request, Response> = (request: Input<Request>, options?: CallOptions) => Promise<Response>;

/** Gives one response for each request written. */
export type Stream<Request, Response> = AsyncIterable<Response> &
  // Node's own iterator would make each response `any`.
  Omit<grpc.ClientDuplexStream<Input<Request>, Response>, typeof Symbol.asyncIterator>;

/** A method that opens a stream. It has no deadline unless given one. */
export type Streaming<Request, Response> = (options?: CallOptions) => Stream<Request, Response>;

interface Method<Request, Response> {
  path: string;
  requestSerialize(request: Request): Buffer;
  responseDeserialize(bytes: Buffer): Response;
}

/** A generated message type, which fills in the fields that were left out. */
interface MessageType<Request> {
  create(fields?: never): Request;
}

// Reads, and writes that carry idempotency keys. Reload is neither.
const SAFE_TO_RETRY = [
  { service: "recsys_api.v1.MatchingService" },
  { service: "recsys_api.v1.ReplacementService" },
  { service: "recsys_api.v1.SelectionService" },
  { service: "recsys_api.v1.CatalogService" },
  { service: "recsys_api.v1.FeedbackService" },
  { service: "recsys_api.v1.AdminService", method: "GetStatus" },
  { service: "recsys_api.v1.AdminService", method: "ListPlugins" },
];
const RETRY_POLICY = {
  maxAttempts: 4,
  initialBackoff: "0.05s",
  maxBackoff: "1s",
  backoffMultiplier: 3,
  retryableStatusCodes: ["UNAVAILABLE"],
};

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.service_config": JSON.stringify({ methodConfig: [{ name: SAFE_TO_RETRY, retryPolicy: RETRY_POLICY }] }),
  // An explained batch can be far larger than the request for it.
  "grpc.max_receive_message_length": -1,
  // gRPC retries only what it has buffered, by default far less than a full chunk.
  "grpc.per_rpc_retry_buffer_size": 8 * 2 ** 20,
  // gRPC would wait up to two minutes before it noticed a restarted sidecar.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  // A proxy named in the environment must not see calls meant for this host.
  "grpc.enable_http_proxy": 0,
};

const THIS_HOST = /^(unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+)$/;

function credentials(tls: Tls | undefined): grpc.ChannelCredentials {
  if (!tls) return grpc.credentials.createInsecure();
  if (!tls.cert !== !tls.key) throw new Error("A client certificate needs both cert and key.");
  const read = (path?: string) => (path ? readFileSync(path) : null);
  return grpc.credentials.createSsl(read(tls.ca), read(tls.key), read(tls.cert));
}

export class Connection {
  readonly #client: grpc.Client;
  readonly #token: string | undefined;
  readonly #timeoutMs: number;

  /** `address` is `unix:PATH` or `HOST:PORT`. */
  constructor(address: string, { tls, token, timeoutMs = 10_000 }: ClientOptions = {}) {
    if (token && !tls && !THIS_HOST.test(address)) {
      throw new Error(`A token for ${address} needs TLS: it would cross the network bare.`);
    }
    this.#client = new grpc.Client(address, credentials(tls), CHANNEL_OPTIONS);
    // A token read from a file ends in a newline, which no header may hold.
    this.#token = token?.trim();
    this.#timeoutMs = timeoutMs;
  }

  close(): void {
    this.#client.close();
  }

  protected unary<Request, Response extends object>(
    method: Method<Request, Response>,
    type: MessageType<Request>,
    split: Splitter<NoInfer<Request>> = whole,
    leastTimeoutMs = 0,
  ): Unary<Request, Response> {
    return async (request, { timeoutMs = Math.max(this.#timeoutMs, leastTimeoutMs), requestId } = {}) => {
      const responses: Response[] = [];
      for (const [start, chunk] of split(type.create(request as never))) {
        try {
          responses.push(await this.#call(method, chunk, timeoutMs, requestId));
        } catch (error) {
          if (start) (error as Error).message += ` In the chunk that starts at item ${start}. Earlier chunks succeeded.`;
          throw error;
        }
      }
      return join(responses);
    };
  }

  protected streaming<Request, Response>(
    method: Method<Request, Response>,
    type: MessageType<Request>,
  ): Streaming<Request, Response> {
    return ({ timeoutMs = Infinity, requestId } = {}) =>
      this.#client.makeBidiStreamRequest(
        method.path,
        (request: Input<Request>) => method.requestSerialize(type.create(request as never)),
        method.responseDeserialize,
        this.#metadata(requestId),
        { deadline: Date.now() + timeoutMs },
      );
  }

  #call<Request, Response>(method: Method<Request, Response>, request: Request, timeoutMs: number, requestId?: string) {
    return new Promise<Response>((resolve, reject) => {
      this.#client.makeUnaryRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        request,
        this.#metadata(requestId),
        { deadline: Date.now() + timeoutMs },
        (error, response) => (error ? reject(error) : resolve(response as Response)),
      );
    });
  }

  #metadata(requestId: string | undefined): grpc.Metadata {
    const metadata = new grpc.Metadata();
    if (this.#token) metadata.set("authorization", `Bearer ${this.#token}`);
    if (requestId) metadata.set("x-request-id", requestId);
    return metadata;
  }
}
