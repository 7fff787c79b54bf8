// The groups of a reading, one of them open to show its first letters.

import { button, h, pill } from './dom.js';
import { counted, number, when } from './format.js';
import { letterView } from './letter.js';

/**
 * @import {Group} from './api.js'
 * @import {View} from './view.js'
 */

/** @param {Group} group @param {View} view @param {boolean} busy */
function contents(group, { letters, open }, busy) {
  if (!open) return null;
  const rows = letters.map((each) =>
    button('openLetter', each.key, { class: 'row', 'data-key': each.key, 'aria-current': each.key === open.letter.key && !open.fate && 'true' },
      h('code', { class: 'name' }, each.binary ? '(not text)' : each.body.slice(0, 80) || '(empty)'),
      h('span', { class: 'dim' }, when(each.failed_at))));
  const more = `The first ${letters.length} of ${number(group.count)}. Search to find another.`;
  return h('div', { class: 'contents' },
    h('div', { class: 'letters' }, h('div', { class: 'rows' },
      ...rows, letters.length < group.count && h('p', { class: 'dim' }, more))),
    letterView(open, busy));
}

/** @param {Group} group @param {View} view @param {boolean} busy */
function groupView(group, view, busy) {
  const isOpen = group.group === view.group;
  const ages = group.count > 1
    ? ['newest ', when(group.newest), ', oldest ', when(group.oldest)]
    : ['parked ', when(group.newest)];
  return h('div', { class: group.count ? 'group' : 'group spent', 'data-key': group.group },
    h('div', { class: 'line' },
      button('openGroup', group.group, { class: 'summary', 'aria-expanded': `${isOpen}` },
        h('strong', { class: 'count' }, number(group.count)),
        h('span', { class: 'stack' },
          h('code', { class: 'error' }, group.error || '(no error was recorded)'),
          h('span', { class: 'dim' },
            group.reason && pill('plain', group.reason), ' ', ...(group.newest ? ages : [])))),
      button('replayGroup', group.group, { disabled: busy || !group.count }, `Replay ${number(group.count)}`)),
    isOpen && contents(group, view, busy));
}

/** @param {View} view @param {boolean} busy */
export function groupViews(view, busy) {
  const ungrouped = view.shown?.ungrouped ?? 0;
  const rest = `And ${counted(ungrouped, 'letter')} with other errors. Search to find them.`;
  return [
    ...view.groups.map((group) => groupView(group, view, busy)),
    ungrouped > 0 && h('p', { class: 'empty' }, rest),
  ];
}
