// Talks to the service, and names the shapes that it answers with.

/**
 * @typedef {{exchange: string, pattern: string}} Binding
 * @typedef {{name: string, kind: ?string, bindings: Binding[]}} Exchange
 * @typedef {{name: string, depth: ?number, delay?: string}} Queue
 * @typedef {{id: string, status: string, why: ?string, wanted: boolean, private: boolean,
 *   in_place: string[], concurrency: number, prefetch: number, running: number,
 *   stuck: {message_id: ?string, ran: string}[], blocked: Blocked[], blocked_keys: number,
 *   handled: number, failed: number}} Listener
 * @typedef {{number: number, key: string, message_id: ?string, attempts: number, held: boolean,
 *   error: string, behind: number}} Blocked
 * @typedef {{queue: string, depth: ?number, bindings: Binding[], listener: ?Listener,
 *   waits: Queue[], dead: ?Queue}} Lane
 * @typedef {{id: string, schedule: string, singleton: boolean, running: boolean, stuck: boolean,
 *   last: ?string, failures: number, failed_at: ?string, error: ?string, next: ?string}} Job
 * @typedef {{row: number, exchange: string, routing_key: string, error: string}} HeldMessage
 * @typedef {{messages: number, held: number, age: number, oldest_held: HeldMessage[],
 *   down: ?string}} Outbox
 * @typedef {{name: string, brokers: string[], now: string, problems: string[], disconnected: boolean,
 *   exchanges: Exchange[], lanes: Lane[], outbox: ?Outbox, jobs: Job[]}} Overview
 * @typedef {{group: string, reason: string, error: string, count: number, oldest: ?string,
 *   newest: ?string}} Group
 * @typedef {{id: string, search: string, progress: {total: number, read: number, done: number},
 *   stopped: boolean, ended: ?string, error: ?string, groups: Group[],
 *   ungrouped: number}} Task
 * @typedef {{key: string, id: ?string, error: string, attempts: number, listener: string,
 *   exchange: string, routing_key: string, failed_at: ?string,
 *   properties: Record<string, string | number>, headers: Record<string, string>,
 *   headers_left_out: number, size: number, body: string, binary: boolean, cut: boolean,
 *   undecodable: ?string}} Letter
 */

const BASE = new URL('api/', import.meta.url);
const TOKEN = `rmq-token ${BASE.pathname}`;
const TIMEOUT = 10_000;
/** The broker that this tab is about. */
export const BROKER = new URLSearchParams(location.search).get('broker') ?? 'default';

/** The service answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} text */
  constructor(status, text) {
    super(text || `The service answered ${status}.`);
    this.status = status;
  }
}

/** @param {string} token */
export function setToken(token) {
  // A header cannot carry other characters, and no right token has them.
  sessionStorage.setItem(TOKEN, token.trim().replace(/[^!-~]/g, ' '));
}

/** @returns {boolean} */
export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** @param {string} path @param {object} [body] @param {string} [broker] @returns {Promise<Response>} */
async function call(path, body, broker = BROKER) {
  const prefix = broker === 'default' ? '' : `brokers/${encodeURIComponent(broker)}/`;
  const headers = new Headers(body ? { 'content-type': 'application/json' } : {});
  if (hasToken()) headers.set('authorization', `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const response = await fetch(new URL(prefix + path, BASE), {
    method: body ? 'POST' : 'GET',
    body: body && JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(TIMEOUT),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).slice(0, 2500));
  return response;
}

/** @param {string} path @param {Record<string, string>} [query] @returns {Promise<any>} */
export async function get(path, query) {
  return (await call(query ? `${path}?${new URLSearchParams(query)}` : path)).json();
}

/** Saves a file of the service's as it is. @param {string} name */
export async function download(name) {
  const href = URL.createObjectURL(await (await call(name)).blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIMEOUT);
}

/** @param {string} broker @returns {Promise<Overview>} */
export async function overviewOf(broker) {
  return (await call('overview', undefined, broker)).json();
}

/** @param {string} path @param {object} body @returns {Promise<any>} */
export async function post(path, body) {
  return JSON.parse((await (await call(path, body)).text()) || 'null');
}
