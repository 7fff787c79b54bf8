// The exchanges section: the list, and a panel with the chosen exchange's bindings.

import { call } from './api.js';
import { bindingList } from './bindings.js';
import { $, button, does, el, heading, numberCell, pairs, part, pill, row, show, table } from './dom.js';
import { actions, askFirst, onSubmit, openDialog, readPairs } from './forms.js';
import { address, exchangeLabel, exchangesInOrder, filtered, inVhost, isBuiltIn, link, place, store } from './store.js';

/** @typedef {import('./store.js').Item} Item */
/** @typedef {import('./dom.js').Child} Child */

/** @param {Item} exchange @returns {Child[]} */
const traits = (exchange) => [
  pill(isBuiltIn(exchange) ? 'plain' : 'info', exchange.type),
  !exchange.durable && pill('plain', 'transient'),
  exchange.auto_delete && pill('plain', 'auto-delete'),
  exchange.internal && pill('plain', 'internal'),
];

/** @param {Item} exchange @param {Item[]} outbound @returns {Child[]} */
function detail(exchange, outbound) {
  const { name, vhost, internal } = exchange;
  const inbound = store.bindings.filter((b) => b.destination_type === 'exchange' && b.destination === name);
  return [
    part(
      heading(row(el('h2', {}, exchangeLabel(name)), ...traits(exchange)), button('Close', 'go', '#exchanges', 'small quiet')),
      pairs(exchange.arguments),
      row(
        !internal && button('Publish', 'new-message', { exchange: name, key: '' }, ''),
        !internal && button('Test routing', 'go', address('routing', name), ''),
        !isBuiltIn(exchange) && button('Delete', 'delete-exchange', { vhost, name }, ''))),
    bindingList('Routes to', outbound, name ? 'Nothing is bound to it yet.' : 'Every queue, by its name.', name !== '' && { source: name }),
    inbound.length > 0 && bindingList('Fed by', inbound, '', false),
  ];
}

/** @returns {void} */
export function render() {
  const bySource = Map.groupBy(store.bindings, ({ source }) => source);
  const exchangeRow = (/** @type {Item} */ exchange) =>
    el('tr', { class: exchange.name === place().name && 'chosen', ...does('go', address('exchanges', exchange.name)) },
      el('td', { class: isBuiltIn(exchange) && 'dim' }, row(link('exchange', exchange.name), ...traits(exchange))),
      numberCell(exchange.name ? bySource.get(exchange.name)?.length ?? 0 : store.queueCounts.total_count));
  const shown = filtered(exchangesInOrder(), $('exchange-filter'));
  show($('exchange-list'), table({ Exchange: '', Bindings: 'number' }, shown, exchangeRow, 'No exchange has that in its name.'));
  const chosen = store.exchanges.find(({ name }) => name === place().name);
  $('exchange-panel').hidden = !chosen;
  if (chosen) show($('exchange-panel'), ...detail(chosen, bySource.get(chosen.name) ?? []));
}

$('exchange-filter').addEventListener('input', render);

actions['new-exchange'] = () => openDialog('declare-exchange');

onSubmit('declare-exchange', async (fields) => {
  await call('PUT', ['exchanges', store.vhost, fields.name.value], {
    type: fields.type.value,
    durable: fields.durable.checked,
    auto_delete: fields.auto_delete.checked,
    internal: fields.internal.checked,
    arguments: readPairs(fields.arguments.value),
  });
  actions.close(null);
  location.hash = address('exchanges', fields.name.value);
});

actions['delete-exchange'] = ({ vhost, name }) =>
  askFirst('Delete', name + inVhost(vhost), 'Its bindings go with it. Queues keep their messages.',
    () => call('DELETE', ['exchanges', vhost, name]));
