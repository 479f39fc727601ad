/** Makes the calls that tests/clients asks for: one JSON line in, one out. See its drivers.py. */

import { createInterface } from "node:readline";
import type { ServiceError } from "@grpc/grpc-js";
import * as recsys from "../src/index.js";

interface Call {
  address: string;
  tls?: recsys.Tls;
  token?: string;
  timeout?: number;
  request_id?: string;
  method: string;
  requests: object[];
}

// Methods and message types are looked up by name.
const types = recsys as Record<string, any>;

async function perform({ address, tls, token, timeout, request_id, method, requests }: Call): Promise<unknown[]> {
  const client = new recsys.Client(address, { tls, token, timeoutMs: timeout && timeout * 1000 });
  const invoke = (client as Record<string, any>)[method[0].toLowerCase() + method.slice(1)];
  const messages = requests.map((request) => types[`${method}Request`].fromJSON(request));
  const options = { requestId: request_id };
  const responses = [];
  try {
    if (method.startsWith("Stream")) {
      const stream = invoke(options);
      for (const message of messages) stream.write(message);
      stream.end();
      for await (const response of stream) responses.push(response);
    } else {
      responses.push(await invoke(messages[0], options));
    }
  } finally {
    client.close();
  }
  return responses.map((response) => types[`${method}Response`].toJSON(response));
}

for await (const line of createInterface({ input: process.stdin })) {
  const outcome = await perform(JSON.parse(line)).then(
    (responses) => ({ responses }),
    (error: ServiceError) => ({ code: error.code ?? 2, message: error.message }),
  );
  console.log(JSON.stringify(outcome));
}
