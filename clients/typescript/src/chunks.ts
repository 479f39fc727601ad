/** Cuts a batch into calls that the sidecar takes, gives writes their keys, and joins answers. */

import { randomUUID } from "node:crypto";
import type { FeedbackEvent, GetReplacementsRequest } from "./generated/index.recsys_api.v1.js";

const MAX_ITEMS = 1000;
const MAX_BYTES = 4 * 2 ** 20 - 2 ** 16; // leaves room for a request's other fields
const ITEM_OVERHEAD = 48; // an item's tag and length, and a generated key
const MAX_ANSWER = 100_000; // ranked products
const EXPLAINED_WEIGHT = 10; // an explained product counts as this many
const DEFAULT_LIMIT = 10;
const MAX_LIMIT = 1000;

/** Yields each call to make, with the position of its first item. */
export type Splitter<Request> = (request: Request) => Iterable<[number, Request]>;

export function whole<Request>(request: Request): [number, Request][] {
  return [[0, request]];
}

/** Splits the list in `field`, whose items `item` encodes. */
export function batched<Field extends string, Item>(
  field: Field,
  item: Encoder<Item>,
  answerSize: (item: Item, explain: boolean) => number = () => 0,
) {
  return function* <Request extends Record<Field, Item[]>>(request: Request): Iterable<[number, Request]> {
    const items = request[field];
    const explain = "explain" in request && request.explain === true;
    const sizes = items.map((each) => ({
      bytes: item.encode(each).finish().length + ITEM_OVERHEAD,
      answer: answerSize(each, explain),
    }));
    for (const [start, end] of ranges(sizes)) {
      yield [start, withKeys({ ...request, [field]: items.slice(start, end) }, start)];
    }
  };
}

/** The size of the answer to a request for substitutes, as the sidecar counts it. */
export function substitutesAsked(request: GetReplacementsRequest, explain: boolean): number {
  const limit = request.limit > 0 && request.limit <= MAX_LIMIT ? request.limit : DEFAULT_LIMIT;
  return limit * (explain || request.explain ? EXPLAINED_WEIGHT : 1);
}

interface Encoder<Item> {
  encode(item: Item): { finish(): Uint8Array };
}

export const Text: Encoder<string> = { encode: (text) => ({ finish: () => Buffer.from(text) }) };

function* ranges(sizes: { bytes: number; answer: number }[]): Iterable<[number, number]> {
  let start = 0;
  let filled = 0;
  let answered = 0;
  for (const [position, { bytes, answer }] of sizes.entries()) {
    const tooLarge = filled + bytes > MAX_BYTES || answered + answer > MAX_ANSWER;
    if (position - start === MAX_ITEMS || (position > start && tooLarge)) {
      yield [start, position];
      start = position;
      filled = answered = 0;
    }
    filled += bytes;
    answered += answer;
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
