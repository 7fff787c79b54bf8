// What the page knows of the chosen virtual host, and where in the page the visitor is.

import { call } from './api.js';
import { el } from './dom.js';

/** @typedef {Record<string, any>} Item A thing as the API describes it. */

const HISTORY = 60;

export const store = {
  vhost: sessionStorage.getItem('rmq-broker-vhost') ?? '/',
  /** @type {Item[]} */ vhosts: [],
  /** @type {Item[]} */ queues: [],
  /** @type {Item[]} */ exchanges: [],
  /** @type {Item[]} */ bindings: [],
  /** @type {Item[]} */ connections: [],
  /** @type {Item[]} */ consumers: [],
  /** @type {Record<string, number>} */ totals: {},
  /** Recent values, by `queue NAME` or `total TITLE`. @type {Map<string, number[]>} */
  history: new Map(),
};

let latestLoad = 0;

/** @param {string} name @returns {void} */
export function chooseVhost(name) {
  store.vhost = name;
  store.history.clear();
  sessionStorage.setItem('rmq-broker-vhost', name);
}

/** @returns {Promise<void>} */
export async function load() {
  const turn = ++latestLoad;
  store.vhosts = await call('GET', ['vhosts']);
  if (!store.vhosts.some(({ name }) => name === store.vhost)) chooseVhost('/');
  const [connections, queues, exchanges, bindings, consumers] = await Promise.all([
    call('GET', ['vhosts', store.vhost, 'connections']),
    ...['queues', 'exchanges', 'bindings', 'consumers'].map((list) => call('GET', [list, store.vhost])),
  ]);
  // A slow answer must not replace a newer one.
  if (turn !== latestLoad) return;
  Object.assign(store, { connections, queues, exchanges, bindings, consumers });
  const sum = (/** @type {string} */ field) => store.queues.reduce((total, queue) => total + queue[field], 0);
  store.totals = {
    Ready: sum('messages_ready'),
    Unacknowledged: sum('messages_unacknowledged'),
    Consumers: consumers.length,
    Connections: connections.length,
  };
  const samples = [
    ...Object.entries(store.totals).map(([title, value]) => [`total ${title}`, value]),
    ...store.queues.map((queue) => [`queue ${queue.name}`, queue.messages]),
  ];
  store.history = new Map(samples.map(([key, value]) => [key, [...(store.history.get(key) ?? []), value].slice(-HISTORY)]));
}

/** @returns {{section: string, name: string | null}} */
export function place() {
  const [section, query] = location.hash.slice(1).split('?');
  return { section: section || 'queues', name: new URLSearchParams(query).get('name') };
}

/** @param {string} section @param {string} name @returns {string} */
export const address = (section, name) => `#${section}?${new URLSearchParams({ name })}`;

/** @param {string} name @returns {string} */
export const exchangeLabel = (name) => name || '(default)';

/** @param {string} name @returns {string} */
export const exchangeSegment = (name) => name || 'amq.default';

/** @param {'queue' | 'exchange'} kind @param {string} name @returns {Element} */
export const link = (kind, name) => el('a', { href: address(`${kind}s`, name) }, exchangeLabel(name));

/** @param {Item} exchange @returns {boolean} */
export const isBuiltIn = ({ name }) => name === '' || name.startsWith('amq.');

/** The visitor's own exchanges first. @returns {Item[]} */
export const exchangesInOrder = () => store.exchanges.toSorted((a, b) => Number(isBuiltIn(a)) - Number(isBuiltIn(b)));

/** @param {Item[]} items @param {HTMLInputElement} filter @returns {Item[]} */
export const filtered = (items, filter) => items.filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()));
