// Publishing a message, and getting and showing the messages of a queue.

import { call } from './api.js';
import { $, counted, dim, el, heading, notice, pairs, pill, row, show } from './dom.js';
import { actions, offer, onSubmit, openDialog, readPairs } from './forms.js';
import { exchangeLabel, exchangeSegment, exchangesInOrder, link, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */

const LONGEST_SHOWN = 50_000;

const PROPERTIES = [
  'content_type', 'content_encoding', 'delivery_mode', 'priority', 'correlation_id', 'reply_to', 'expiration',
  'message_id', 'timestamp', 'type', 'user_id', 'app_id', 'cluster_id',
];

let publishedCount = 0;
/** The queue whose messages are shown. @type {Item | null} */
let shownOf = null;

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
  // The API takes text for every property, numbers included, and ignores a name that it does not know.
  const stated = readPairs(fields.properties.value, (text) => text.replace(/^"(.*)"$/, '$1'));
  const unknown = Object.keys(stated).find((name) => !PROPERTIES.includes(name));
  if (unknown) throw new Error(`There is no property "${unknown}". Make it a header, or write one of ${PROPERTIES.join(', ')}.`);
  const { routed } = await call('POST', ['exchanges', store.vhost, exchangeSegment(fields.exchange.value), 'publish'], {
    routing_key: fields.key.value,
    payload: fields.payload.value,
    payload_encoding: 'string',
    properties: {
      delivery_mode: fields.persistent.checked ? 2 : 1,
      ...(Object.keys(headers).length > 0 && { headers }),
      ...stated,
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

/** @param {Item} message @param {boolean} isRemoved @returns {Element} */
function card(message, isRemoved) {
  const { headers = {}, ...properties } = message.properties;
  const text = asText(message);
  return el('article', { class: isRemoved ? 'message removed' : 'message' },
    heading(
      row(
        link('exchange', message.exchange),
        message.routing_key && el('code', { class: 'key' }, message.routing_key),
        isRemoved && pill('bad', 'removed'),
        message.redelivered && pill('warn', 'redelivered'),
        text === null && pill('plain', 'base64'),
        message.payload_bytes > LONGEST_SHOWN && pill('plain', 'cut short')),
      dim(counted(message.payload_bytes, 'byte'))),
    message.payload && el('pre', {}, text ?? message.payload),
    pairs(properties),
    pairs(headers));
}

onSubmit('get', async ({ count, ackmode }) => {
  const [asked, body] = [shownOf, { count: count.value, ackmode: ackmode.value, encoding: 'auto', truncate: LONGEST_SHOWN }];
  if (!asked) return;
  const messages = await call('POST', ['queues', asked.vhost, asked.name, 'get'], body);
  if (asked !== shownOf) return;
  // This page has the only copy of what it removed, so a later Get leaves that in view.
  $('messages').replaceChildren(
    ...$('messages').querySelectorAll('.removed'),
    ...(messages.length ? messages.map((message) => card(message, body.ackmode !== 'ack_requeue_true')) : [dim('No message is ready.')]));
});

/** What was got, and above all the choice to remove, belong to one queue. @param {Item | null} queue @returns {void} */
export function showMessagesOf(queue) {
  if (queue?.identity === shownOf?.identity) return;
  shownOf = queue;
  $('get').reset();
  show($('get').querySelector('output'));
  show($('messages'));
}
