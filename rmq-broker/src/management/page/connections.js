// The connections section: who is connected, and who consumes what.

import { call } from './api.js';
import { $, button, dim, el, numberCell, pill, row, show, table } from './dom.js';
import { actions, askFirst, toast } from './forms.js';
import { link, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */

/** @param {Item} connection @returns {string} */
const title = (connection) => connection.user_provided_name ?? `${connection.peer_host}:${connection.peer_port}`;

/** @param {Item} connection @returns {Element} */
function connectionRow(connection) {
  const { product, version } = connection.client_properties;
  return el('tr', {},
    el('td', { title: connection.name }, row(title(connection), connection.state === 'blocked' && pill('warn', 'blocked'))),
    el('td', {}, connection.user),
    el('td', { class: 'wide dim' }, [product, version].join(' ')),
    el('td', { class: 'wide dim' }, new Date(connection.connected_at).toLocaleTimeString()),
    numberCell(connection.channels, 'wide'),
    el('td', { class: 'number' }, button('Close', 'close-connection', [connection.name, title(connection)])));
}

/** @param {Item} consumer @returns {Element} */
function consumerRow(consumer) {
  const { connection_name: name, number } = consumer.channel_details;
  const connection = store.connections.find((other) => other.name === name);
  return el('tr', {},
    el('td', {}, row(
      link('queue', consumer.queue.name),
      !consumer.active && pill('warn', 'waiting'),
      !consumer.ack_required && pill('plain', 'no ack'),
      consumer.exclusive && pill('plain', 'exclusive'))),
    el('td', {}, row(connection ? title(connection) : name, dim(`channel ${number}`))),
    el('td', { class: 'wide dim' }, el('code', {}, consumer.consumer_tag)),
    el('td', { class: 'number' }, String(consumer.prefetch_count || '∞')));
}

/** @param {string} name @param {Element} content @returns {Element} */
const card = (name, content) => el('section', { class: 'card' }, el('div', { class: 'bar' }, el('h2', {}, name)), content);

/** @returns {void} */
export function render() {
  const connections = { Name: '', User: '', Client: 'wide', Since: 'wide', Channels: 'number wide', '': '' };
  const consumers = { Queue: '', Connection: '', Tag: 'wide', Prefetch: 'number' };
  show($('connections'),
    card('Connections', table(connections, store.connections, connectionRow, 'No client is connected to this virtual host.')),
    card('Consumers', table(consumers, store.consumers, consumerRow, 'Nobody is consuming.')));
}

actions['close-connection'] = ([name, label]) =>
  askFirst('Close', label, 'What it has not acknowledged is requeued. The client may connect again.',
    () => call('DELETE', ['connections', name]).then(() => toast('good', `Closed ${label}. If it is still listed, it has connected again.`)));
