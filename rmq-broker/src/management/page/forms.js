// Buttons, forms and dialogs: runs what they ask for, shows what went wrong, and then tells the
// page that the broker has changed.

import { parse } from './api.js';
import { $, el, notice, show } from './dom.js';

/** @typedef {Record<string, any>} Fields A form's controls, by name. */

const TOAST_MS = 5000;

/** What a click on an element with `data-action` does. @type {Record<string, (value: any) => unknown>} */
export const actions = {
  close: () => document.querySelector('dialog[open]')?.close(),
};

/** @type {() => Promise<unknown>} */
let confirmed = async () => {};
let toastTimer = 0;

/** @returns {void} */
const announceChange = () => void dispatchEvent(new Event('brokerchange'));

/** @param {string} tone @param {string} text @returns {void} */
export function toast(tone, text) {
  show($('toast'), notice(tone, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show($('toast')), TOAST_MS);
}

addEventListener('click', async (event) => {
  const { target, detail: clicks } = event;
  // The second half of a double click would act twice, or on what the first half brought up.
  if (clicks > 1 && target.closest('button')) return event.preventDefault();
  const { action, value } = target.closest('a, [data-action]')?.dataset ?? {};
  if (!action) return;
  try {
    await actions[action](JSON.parse(value ?? 'null'));
  } catch (error) {
    toast('bad', error.message);
  }
});

/** @param {string} id @param {(fields: Fields) => Promise<unknown>} submit @returns {void} */
export function onSubmit(id, submit) {
  const form = $(id);
  form.addEventListener('submit', async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = 'true';
    show(form.querySelector('output'));
    try {
      await submit(form.elements);
      announceChange();
    } catch (error) {
      show(form.querySelector('output'), error.message);
    }
    form.ariaBusy = null;
  });
}

/** Opens a form's dialog, cleared. @param {string} id @returns {Fields} */
export function openDialog(id) {
  $(id).reset();
  show($(id).querySelector('output'));
  $(id).closest('dialog').showModal();
  return $(id).elements;
}

/**
 * Asks before something that cannot be undone.
 * @param {string} verb @param {string} object @param {string} consequence
 * @param {() => Promise<unknown>} act @returns {void}
 */
export function askFirst(verb, object, consequence, act) {
  show($('question'), `${verb} ${object}?`);
  show($('consequence'), consequence);
  show($('consent'), verb);
  confirmed = act;
  openDialog('confirm');
}

onSubmit('confirm', () => confirmed().then(() => $('confirm').closest('dialog').close()));

/**
 * @param {HTMLSelectElement} select @param {string[][]} choices Values with their labels.
 * @param {string | null} chosen @returns {void}
 */
export function offer(select, choices, chosen) {
  show(select, ...choices.map(([value, label]) => el('option', { value }, label)));
  const index = Math.max(choices.findIndex(([value]) => value === chosen), 0);
  if (select.selectedIndex !== index) select.selectedIndex = index;
}

/** A value is JSON if it can be, and text if a number would change, as 1.10 would. @param {string} text @returns {unknown} */
function typed(text) {
  try {
    const value = parse(text);
    return typeof value === 'number' && String(value) !== text ? text : value;
  } catch {
    return text;
  }
}

/**
 * Reads lines of `name = value`.
 * @param {string} text @param {(value: string) => unknown} read @returns {Record<string, unknown>}
 */
export function readPairs(text, read = typed) {
  return Object.fromEntries(text.split('\n').filter((line) => line.trim()).map((line) => {
    const [, name, value] = line.match(/^([^=]+)=(.*)$/) ?? [];
    if (!name) throw new Error(`Write "name = value" on each line, not "${line}".`);
    return [name.trim(), read(value.trim())];
  }));
}
