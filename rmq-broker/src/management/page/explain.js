// Turns the API's refusals, which are in RabbitMQ's words, into what to type instead.

/** @type {[RegExp, (...parts: string[]) => string][]} */
const ADVICE = [
  [/invalid arg '(.+?)'.*(?:expected integer|value_negative)/s, (name) => `${name} takes a whole number, 0 or more, without quotes, as in ${name} = 1000.`],
  [/invalid arg '(.+?)'.*value_zero/s, (name) => `${name} takes a whole number above 0.`],
  [/invalid arg '(.+?)'.*(?:value_too_large|max_value_exceeded)/s, (name) => `That is too large for ${name}.`],
  [/invalid arg '(x-single-active-consumer)'/, (name) => `Write ${name} = true, without quotes.`],
  [/invalid arg '(x-overflow)'/, (name) => `${name} takes drop-head or reject-publish, and on a classic queue reject-publish-dlx.`],
  [/invalid arg '(.+?)'.*of queue type rabbit_(\w+)_queue/s, (name, type) => `A ${type} queue does not take ${name}.`],
  [/invalid arg '(.+?)'.*unacceptable_type/s, (name) => `${name} takes text. Put a number in quotes, as in ${name} = "7".`],
  [/invalid arg '(.+?)'.*routing_key_but_no_dlx/s, (name) => `${name} needs x-dead-letter-exchange too.`],
  [/invalid property '(.+?)'/, (name) => `A quorum queue cannot be ${name.replace('-owner', '')}.`],
  [/inequivalent arg '(.+?)' for (\w+).*current is (?:the value )?('.*?'|none)/s,
    (name, kind, now) => `That ${kind} exists, and its ${name} is ${now}. State the same, or delete it first.`],
  [/invalid expiration/, () => 'expiration takes milliseconds, as in expiration = 60000.'],
  [/^not_int: timestamp/, () => 'timestamp takes seconds since 1970, as in timestamp = 1700000000.'],
  [/^not_int: (\w+)/, (name) => `${name} takes a whole number from 0 to 255, as in ${name} = 2.`],
  [/^null_not_allowed/, () => 'A value cannot be null. Leave the line out, or write "null" in quotes.'],
  [/x-match/, () => 'x-match takes all, any, all-with-x or any-with-x.'],
  [/user_id property set to '(.*?)' but authenticated user was '(.*?)'/, (_, user) => `user_id can only be your own, ${user}.`],
  [/^Access refused/, () => 'The broker keeps names that begin with amq. for itself, and an internal exchange takes no publish.'],
  [/^(?:Not Found|(?:queue|exchange|vhost)_not_found)$/, () => 'It no longer exists.'],
  [/^rejected Unable/, () => 'A queue is full, and has refused the message.'],
];

/** @param {string} reason @returns {string} */
export function explain(reason) {
  for (const [pattern, advise] of ADVICE) {
    const found = reason.match(pattern);
    if (found) return advise(...found.slice(1));
  }
  return reason.replace(/^\d{3} [A-Z_]+ - /, '');
}
