// The groups of a reading, one of them open to show its first letters.

import { button, h, pill } from './dom.js';
import { counted, number, when } from './format.js';
import { letterView } from './letter.js';

/**
 * @import {Group, Letter, Task} from './api.js'
 * @typedef {{group: string, letters: Letter[], letter: string}} Opened
 */

/** @param {Group} group @param {Opened} opened @param {boolean} busy */
function contents(group, { letters, letter }, busy) {
  const chosen = letters.find(({ key }) => key === letter) ?? letters[0];
  if (!chosen) return null;
  const rows = letters.map((each) =>
    button('openLetter', each.key, { class: 'row', 'aria-current': each === chosen && 'true' },
      h('code', { class: 'name' }, each.binary ? '(not text)' : each.body.slice(0, 80) || '(empty)'),
      h('span', { class: 'dim' }, when(each.failed_at))));
  const more = `The first ${letters.length} of ${number(group.count)}. Search to find another.`;
  return h('div', { class: 'contents' },
    h('div', { class: 'letters' }, h('div', { class: 'rows' },
      ...rows, letters.length < group.count && h('p', { class: 'dim' }, more))),
    letterView(chosen, busy));
}

/** @param {Group} group @param {Opened} opened @param {boolean} busy */
function groupView(group, opened, busy) {
  const isOpen = group.group === opened.group;
  const ages = group.count > 1
    ? ['newest ', when(group.newest), ', oldest ', when(group.oldest)]
    : ['parked ', when(group.newest)];
  return h('div', { class: 'group' },
    h('div', { class: 'line' },
      button('openGroup', group.group, { class: 'summary', 'aria-expanded': `${isOpen}` },
        h('strong', { class: 'count' }, number(group.count)),
        h('span', { class: 'stack' },
          h('code', { class: 'error' }, group.error || '(no error was recorded)'),
          h('span', { class: 'dim' },
            group.reason && pill('plain', group.reason), ' ', ...(group.newest ? ages : [])))),
      button('replayGroup', group.group, { disabled: busy }, `Replay ${number(group.count)}`)),
    isOpen && contents(group, opened, busy));
}

/** @param {Task} reading @param {Opened} opened @param {boolean} busy */
export function groupViews({ groups, ungrouped }, opened, busy) {
  const rest = `And ${counted(ungrouped, 'letter')} with other errors. Search to find them.`;
  return [
    ...groups.map((group) => groupView(group, opened, busy)),
    ungrouped > 0 && h('p', { class: 'empty' }, rest),
  ];
}
