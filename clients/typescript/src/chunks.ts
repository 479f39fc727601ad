/** Cuts a batch into calls that the sidecar takes, gives writes their keys, and joins answers. */

import { randomUUID } from "node:crypto";
import type { FeedbackEvent } from "./generated/index.recsys_api.v1.js";

const MAX_ITEMS = 1000;
const MAX_BYTES = 4 * 2 ** 20 - 2 ** 16; // leaves room for a request's other fields
const ITEM_OVERHEAD = 48; // an item's tag and length, and a generated key

/** Yields each call to make, with the position of its first item. */
export type Splitter<Request> = (request: Request) => Iterable<[number, Request]>;

export function whole<Request>(request: Request): [number, Request][] {
  return [[0, request]];
}

/** Splits the list in `field`, whose items `item` encodes. */
export function batched<Field extends string, Item>(field: Field, item: Encoder<Item>) {
  return function* <Request extends Record<Field, Item[]>>(request: Request): Iterable<[number, Request]> {
    const items = request[field];
    for (const [start, end] of ranges(items.map((each) => item.encode(each).finish().length))) {
      yield [start, withKeys({ ...request, [field]: items.slice(start, end) }, start)];
    }
  };
}

interface Encoder<Item> {
  encode(item: Item): { finish(): Uint8Array };
}

export const Text: Encoder<string> = { encode: (text) => ({ finish: () => Buffer.from(text) }) };

function* ranges(sizes: number[]): Iterable<[number, number]> {
  let start = 0;
  let filled = 0;
  for (const [position, bare] of sizes.entries()) {
    const size = bare + ITEM_OVERHEAD;
    if (position - start === MAX_ITEMS || (position > start && filled + size > MAX_BYTES)) {
      yield [start, position];
      start = position;
      filled = 0;
    }
    filled += size;
  }
  yield [start, sizes.length];
}

function withKeys<Request extends object>(chunk: Request, start: number): Request {
  if ("events" in chunk) {
    const events = (chunk.events as FeedbackEvent[]).map((event) => ({
      ...event,
      idempotencyKey: event.idempotencyKey || randomUUID(),
    }));
    return { ...chunk, events };
  }
  if (!("idempotencyKey" in chunk)) return chunk;
  if (!chunk.idempotencyKey) return { ...chunk, idempotencyKey: randomUUID() };
  // Derived from the caller's key, so that sending the batch again repeats no chunk.
  return start ? { ...chunk, idempotencyKey: `${chunk.idempotencyKey}#chunk-at-${start}` } : chunk;
}

/** One response for all of a batch's calls. */
export function join<Response extends object>([first, ...others]: Response[]): Response {
  const total = first as Record<string, unknown>;
  for (const [name, value] of others.flatMap((response) => Object.entries(response))) {
    const soFar = total[name];
    if (Array.isArray(soFar)) soFar.push(...value);
    else if (typeof soFar === "number") total[name] = soFar + value;
    else total[name] = soFar || value;
  }
  return first;
}
