// Publishing a message, and getting and showing the messages of a queue.

import { call } from './api.js';
import { $, counted, dim, el, heading, notice, pairs, pill, row, show } from './dom.js';
import { actions, offer, onSubmit, openDialog, readPairs } from './forms.js';
import { exchangeLabel, exchangeSegment, exchangesInOrder, link, place, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */

const LONGEST_SHOWN = 50_000;

let publishedCount = 0;

/** The exchanges that take a publish, as choices. @returns {string[][]} */
export const publishable = () =>
  exchangesInOrder().filter(({ internal }) => !internal).map(({ name }) => [name, exchangeLabel(name)]);

actions['new-message'] = ({ exchange, key, headers = '' }) => {
  const fields = openDialog('publish');
  offer(fields.exchange, publishable(), exchange);
  fields.key.value = key;
  fields.headers.value = headers;
  publishedCount = 0;
  show($('published'));
};

onSubmit('publish', async (fields) => {
  show($('published'));
  const headers = readPairs(fields.headers.value);
  // The API takes text for every property, numbers included.
  const stated = Object.entries(readPairs(fields.properties.value)).map(([name, value]) => [name, String(value)]);
  const { routed } = await call('POST', ['exchanges', store.vhost, exchangeSegment(fields.exchange.value), 'publish'], {
    routing_key: fields.key.value,
    payload: fields.payload.value,
    payload_encoding: 'string',
    properties: {
      delivery_mode: fields.persistent.checked ? 2 : 1,
      ...(Object.keys(headers).length > 0 && { headers }),
      ...Object.fromEntries(stated),
    },
  });
  show($('published'), routed
    ? notice('good', `Published and routed ${counted(++publishedCount, 'message')}.`)
    : notice('warn', 'Published, but it reached no queue and was dropped.'));
});

/** Cutting can split a character, which makes the API send text as base64. @param {Item} message @returns {string | null} */
function asText({ payload, payload_encoding: encoding, payload_bytes: size }) {
  if (encoding === 'string') return payload;
  try {
    const bytes = Uint8Array.from(atob(payload), (byte) => byte.charCodeAt(0));
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes, { stream: size > LONGEST_SHOWN });
  } catch {
    return null;
  }
}

/** @param {Item} message @returns {Element} */
function card(message) {
  const { headers = {}, ...properties } = message.properties;
  const text = asText(message);
  return el('article', { class: 'message' },
    heading(
      row(
        link('exchange', message.exchange),
        message.routing_key && el('code', { class: 'key' }, message.routing_key),
        message.redelivered && pill('warn', 'redelivered'),
        text === null && pill('plain', 'base64'),
        message.payload_bytes > LONGEST_SHOWN && pill('plain', 'cut short')),
      dim(counted(message.payload_bytes, 'byte'))),
    message.payload && el('pre', {}, text ?? message.payload),
    pairs(properties),
    pairs(headers));
}

onSubmit('get', async ({ count, ackmode }) => {
  const [asked, body] = [location.hash, { count: count.value, ackmode: ackmode.value, encoding: 'auto', truncate: LONGEST_SHOWN }];
  const messages = await call('POST', ['queues', store.vhost, place().name ?? '', 'get'], body);
  if (asked === location.hash) show($('messages'), ...messages.map(card), messages.length === 0 && dim('No message is ready.'));
});

// What was got, and above all the choice to remove, belong to one queue.
addEventListener('hashchange', () => {
  $('get').reset();
  show($('get').querySelector('output'));
  show($('messages'));
});
