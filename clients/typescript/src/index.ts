export { Client } from "./client.js";
export type { CallOptions, ClientOptions, Input, Stream, Streaming, Tls, Unary } from "./connection.js";
export * from "./generated/index.recsys_api.v1.js";
