// Editing the open letter's payload, which the service checks against the listener's type.

import { post, Refusal } from './api.js';
import { byId } from './dom.js';
import { indented } from './letter.js';
import { view } from './view.js';

/** In milliseconds after the last key. */
const CHECK_AFTER = 250;

let timer = 0;

/** @returns {HTMLTextAreaElement} */
export function editor() {
  return /** @type {HTMLTextAreaElement} */ (byId('editor'));
}

/** @param {() => void} draw */
export function beginEdit(draw) {
  if (!view.open) return;
  view.open.edit = { problem: view.open.letter.undecodable ?? '' };
  draw();
  // The elements of the indented view hold control characters only as escapes, which JSON reads back.
  editor().value = indented(view.open.letter.body).map((part) => (typeof part === 'string' ? part : part.textContent)).join('');
  editor().focus();
}

/** @param {() => void} draw */
export function checkSoon(draw) {
  const { queue, open } = view;
  if (!open?.edit) return;
  const edit = (open.edit = { problem: /** @type {?string} */ (null) });
  draw();
  clearTimeout(timer);
  timer = setTimeout(async () => {
    if (open.edit !== edit || view.open !== open) return;
    const checked = post('check', { queue, letter: open.letter.key, payload: editor().value });
    edit.problem = await checked.then(() => '', (error) => (error instanceof Refusal ? error.message : 'The service does not answer.'));
    draw();
  }, CHECK_AFTER);
}
