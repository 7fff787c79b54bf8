// The queues section: live depths, and a panel for the chosen queue.

import { call } from './api.js';
import { bindingList } from './bindings.js';
import { $, button, counted, does, el, heading, numberCell, pairs, part, pill, row, show, table, trend } from './dom.js';
import { actions, askFirst, onSubmit, openDialog, readPairs } from './forms.js';
import { showMessagesOf } from './messages.js';
import { address, inVhost, link, place, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */

const COLUMNS = { Queue: '', '': 'number wide', Ready: 'number', Unacked: 'number', Consumers: 'number wide' };

/** @param {Item} queue @returns {import('./dom.js').Child[]} */
const traits = (queue) => [
  queue.type === 'quorum' && pill('info', 'quorum'),
  queue.exclusive ? pill('plain', 'exclusive') : !queue.durable && pill('plain', 'transient'),
  queue.auto_delete && pill('plain', 'auto-delete'),
];

/** @param {Item} queue @returns {Element} */
const queueRow = (queue) =>
  el('tr', { class: queue.name === place().name && 'chosen', ...does('go', address('queues', queue.name)) },
    el('td', {}, row(link('queue', queue.name), ...traits(queue))),
    el('td', { class: 'wide' }, trend(store.history.get(`queue ${queue.name}`) ?? [])),
    numberCell(queue.messages_ready),
    numberCell(queue.messages_unacknowledged),
    numberCell(queue.consumers, 'wide'));

/** @param {Item} queue @returns {Element[]} */
function detail(queue) {
  const { name, vhost, messages_ready: ready, messages_unacknowledged: unacked } = queue;
  const { 'x-queue-type': _shownAsTrait, ...settings } = queue.arguments;
  const byName = { source: '', routing_key: name, arguments: {}, destination_type: 'queue', destination: name };
  const bindings = [byName, ...store.bindings.filter((b) => b.destination_type === 'queue' && b.destination === name)];
  return [
    part(
      heading(row(el('h2', {}, name), ...traits(queue)), button('Close', 'go', '#queues', 'small quiet')),
      el('p', { id: 'depth', class: 'dim' },
        `${ready.toLocaleString()} ready · ${unacked.toLocaleString()} unacknowledged · ${counted(queue.consumers, 'consumer')}`),
      pairs(settings),
      row(
        button('Publish', 'new-message', { exchange: '', key: name }, ''),
        button('Purge', 'purge', { vhost, name }, ''),
        button('Delete', 'delete-queue', { vhost, name }, ''))),
    bindingList('Bindings', bindings, '', { destination: `q${name}` }),
  ];
}

/** @returns {void} */
export function render() {
  const whenEmpty = store.queueCounts.total_count ? 'No queue has that in its name.' : 'No queues yet. Declare one here, or from any AMQP client.';
  show($('queue-list'), table(COLUMNS, store.queues, queueRow, whenEmpty, store.queueCounts.filtered_count));
  const chosen = store.queue?.name === place().name ? store.queue : null;
  showMessagesOf(chosen);
  $('queue-panel').hidden = !chosen;
  if (chosen) show($('queue-detail'), ...detail(chosen));
}

actions['new-queue'] = () => openDialog('declare-queue');

onSubmit('declare-queue', async (fields) => {
  await call('PUT', ['queues', store.vhost, fields.name.value], {
    durable: fields.durable.checked,
    auto_delete: fields.auto_delete.checked,
    arguments: { 'x-queue-type': fields.type.value, ...readPairs(fields.arguments.value) },
  });
  actions.close(null);
  location.hash = address('queues', fields.name.value);
});

actions.purge = ({ vhost, name }) => askFirst('Purge', name + inVhost(vhost), 'Its ready messages are dropped for good.',
  () => call('DELETE', ['queues', vhost, name, 'contents']).then(() => show($('messages'))));

actions['delete-queue'] = ({ vhost, name }) =>
  askFirst('Delete', name + inVhost(vhost), 'Its messages and bindings go with it, and its consumers are cancelled.',
    () => call('DELETE', ['queues', vhost, name]));
