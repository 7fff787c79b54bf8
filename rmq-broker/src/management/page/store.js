// What the page knows of the chosen virtual host, and where in the page the visitor is.

import { call } from './api.js';
import { $, MOST_ROWS, el } from './dom.js';

/** @typedef {Record<string, any>} Item A thing as the API describes it. */

const HISTORY = 60;

export const store = {
  vhost: sessionStorage.getItem('rmq-broker-vhost') ?? '/',
  /** @type {Item[]} */ vhosts: [],
  /** The first that pass the filter. @type {Item[]} */
  queues: [],
  queueCounts: { filtered_count: 0, total_count: 0 },
  /** The one whose panel is open. @type {Item | null} */
  queue: null,
  /** @type {Item[]} */ exchanges: [],
  /** @type {Item[]} */ bindings: [],
  /** @type {Item[]} */ connections: [],
  /** @type {Item[]} */ consumers: [],
  /** @type {Record<string, number>} */ totals: {},
  /** Recent values, by `queue NAME` or `total TITLE`. @type {Map<string, number[]>} */
  history: new Map(),
};

let latestLoad = 0;
/** Typing and clicking load too, and must not hurry the trends. */
let nextSample = 0;

/** @param {string} name @returns {void} */
export function chooseVhost(name) {
  // Nothing that was shown or asked about one virtual host may act on another.
  Object.assign(store, { vhost: name, queues: [], queue: null, exchanges: [], bindings: [], connections: [], consumers: [] });
  document.querySelector('dialog[open]')?.close();
  store.history.clear();
  sessionStorage.setItem('rmq-broker-vhost', name);
}

/** @returns {Promise<void>} */
export async function load() {
  const turn = ++latestLoad;
  store.vhosts = await call('GET', ['vhosts']);
  const depths = store.vhosts.find(({ name }) => name === store.vhost);
  if (!depths) {
    location.hash = place().section;
    chooseVhost('/');
    return load();
  }
  const [{ vhost }, { section, name }] = [store, place()];
  const page = new URLSearchParams({ page: '1', page_size: `${MOST_ROWS}`, name: $('queue-filter').value });
  const unlessMissing = (/** @type {Error} */ error) => (error.cause === 404 ? null : Promise.reject(error));
  const [connections, { items: queues, ...queueCounts }, queue, bindings, exchanges, consumers] = await Promise.all([
    call('GET', ['vhosts', vhost, 'connections']),
    call('GET', ['queues', vhost], undefined, `?${page}`),
    section === 'queues' && name ? call('GET', ['queues', vhost, name], undefined, '?identity=true').catch(unlessMissing) : null,
    call('GET', ['bindings', vhost], undefined, '?declared=true'),
    ...['exchanges', 'consumers'].map((list) => call('GET', [list, vhost])),
  ]);
  // A slow answer must not replace a newer one.
  if (turn !== latestLoad || vhost !== store.vhost) return;
  Object.assign(store, { connections, queues, queueCounts, queue, exchanges, bindings, consumers });
  store.totals = {
    Ready: depths.messages_ready,
    Unacknowledged: depths.messages_unacknowledged,
    Consumers: consumers.length,
    Connections: connections.length,
  };
  const samples = [
    ...Object.entries(store.totals).map(([title, value]) => [`total ${title}`, value]),
    ...store.queues.map((queue) => [`queue ${queue.name}`, queue.messages]),
  ];
  if (Date.now() < nextSample) return;
  nextSample = Date.now() + 900;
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

/** For a question about something in it. @param {string} vhost @returns {string} */
export const inVhost = (vhost) => (store.vhosts.length > 1 ? ` in ${vhost}` : '');
