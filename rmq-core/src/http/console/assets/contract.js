// What the service receives and sends, from its AsyncAPI document.

import { BROKER, get, Refusal } from './api.js';
import { button, byId, h, patch, pill } from './dom.js';

/** @typedef {{$ref: string}} Reference */
/** @typedef {{channel: Reference, messages: Reference[]}} Traffic */
/** @typedef {Traffic & {action: string, summary?: string, reply?: Traffic}} Operation */

/** @param {any} contract @param {any} value @returns {any} */
function follow(contract, value) {
  if (typeof value?.$ref !== 'string') return value;
  const path = value.$ref.split('/').slice(1).map(decodeURIComponent);
  return follow(contract, path.reduce((/** @type {any} */ at, /** @type {string} */ key) => at?.[key], contract));
}

/** @param {any} contract @param {Traffic} traffic @param {string} label */
function message(contract, { messages }, label) {
  const { name, payload, contentType } = follow(contract, messages[0]);
  const heading = [label, h('code', {}, name), ' ', h('span', { class: 'dim' }, contentType)];
  if (!payload) return h('div', {}, ...heading);
  return h('details', {}, h('summary', {}, ...heading), h('pre', {}, JSON.stringify(follow(contract, payload), null, 2)));
}

/** @param {any} contract @param {[string, Operation]} entry */
function row(contract, [id, operation]) {
  const receives = operation.action === 'receive';
  return h('tr', {},
    h('th', { scope: 'row' }, id, h('p', { class: 'dim' }, operation.summary)),
    h('td', {}, pill(receives ? 'info' : 'good', receives ? 'from' : 'to'), ' ', follow(contract, operation.channel).title),
    h('td', {}, message(contract, operation, ''), operation.reply && message(contract, operation.reply, 'Reply: ')));
}

/** @param {any} contract */
function table(contract) {
  const isHere = (/** @type {[string, Operation]} */ [, { channel }]) =>
    follow(contract, channel).servers[0].$ref === `#/servers/${BROKER}`;
  return h('table', {},
    h('thead', {}, h('tr', {}, ...['Operation', 'Channel', 'Message'].map((text) => h('th', { scope: 'col' }, text)))),
    h('tbody', {}, ...Object.entries(contract.operations).filter(isHere).map((entry) => row(contract, entry))));
}

export async function syncContract() {
  const files = ['definitions.json'];
  try {
    patch(byId('contract'), table(await get('asyncapi.json')));
    files.unshift('asyncapi.json');
  } catch (error) {
    if (!(error instanceof Refusal) || error.status === 401) throw error;
    const why = error.status === 404 ? "Turn on rmq-core's feature asyncapi to see it here." : error.message;
    patch(byId('contract'), h('p', { class: 'empty' }, why));
  }
  patch(byId('contract-files'), ...files.map((name) => button('download', name, { class: 'small' }, `Download ${name}`)));
}
