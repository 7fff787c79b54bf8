// Calls the management API. The login lasts as long as the tab, and is sent by this script alone:
// the browser never caches it, so it cannot attach it to another site's request.

import { explain } from './explain.js';

const PATIENCE_MS = 20_000;
const LOGIN = 'rmq-broker-login';

/** The API has turned the login down. */
export class LoginRefused extends Error {}

/** @returns {boolean} */
export const hasLogin = () => sessionStorage.getItem(LOGIN) !== null;

/** @returns {void} */
export const forgetLogin = () => sessionStorage.removeItem(LOGIN);

/** @param {string} user @param {string} password @returns {Promise<void>} */
export async function logIn(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  sessionStorage.setItem(LOGIN, btoa(String.fromCharCode(...bytes)));
  try {
    await call('GET', ['whoami']);
  } catch (error) {
    forgetLogin();
    throw error;
  }
}

/**
 * @param {string} method @param {string[]} segments @param {object} [body] An object, or a file.
 * @param {string} [query] @returns {Promise<string>} The answer as it came.
 */
export async function send(method, segments, body, query = '') {
  // A browser resolves these within a path, however they are escaped, and would reach something else.
  if (segments.some((segment) => segment === '.' || segment === '..')) {
    throw new Error('A browser cannot address the names "." and "..".');
  }
  const response = await fetch(`api/${segments.map(encodeURIComponent).join('/')}${query}`, {
    method,
    credentials: 'omit',
    headers: { authorization: `Basic ${sessionStorage.getItem(LOGIN)}`, 'content-type': 'application/json' },
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error('The broker does not answer.');
  });
  const text = await response.text();
  if (response.ok) return text;
  const answer = JSON.parse(text || 'null');
  if (answer?.error === 'not_authorized') throw new LoginRefused('The user or password is wrong.');
  throw new Error(explain([answer?.reason ?? response.statusText].flat().join(': ')), { cause: response.status });
}

/**
 * A whole number that JavaScript would round keeps its digits, which `JSON.stringify` writes back.
 * @param {string} json @returns {any}
 */
export const parse = (json) => JSON.parse(json, (_, value, { source }) =>
  typeof value === 'number' && /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);

/** @param {Parameters<typeof send>} request @returns {Promise<any>} */
export const call = async (...request) => parse((await send(...request)) || 'null');
