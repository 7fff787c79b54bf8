//! Counts dead letters by cause, in memory that does not grow with their number.
//!
//! Errors that differ only in numbers and ids, such as `no order 17` and `no order 18`, are one cause.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::record::{bounded, timestamp};
use crate::admin::DeadLetter;

const MOST_GROUPS: usize = 200;

/// The letters with one reason and one kind of error.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Group {
    /// What a [`Filter`](super::Filter) calls the group.
    pub(crate) group: String,
    pub(crate) reason: String,
    /// Their error, with `#` for numbers and ids if it is not the same for all.
    pub(crate) error: String,
    pub(crate) count: u64,
    pub(crate) oldest: Option<String>,
    pub(crate) newest: Option<String>,
}

#[derive(Default)]
pub(crate) struct Survey {
    groups: HashMap<String, Group>,
    /// Letters that came after the last group that there was room for, and belong to none.
    pub(crate) ungrouped: u64,
}

impl Survey {
    /// Counts the letter, and gives the group that it is in.
    pub(crate) fn add(&mut self, letter: &DeadLetter) -> Option<&Group> {
        let (key, error) = (group_of(letter), bounded(letter.error()));
        if self.groups.len() == MOST_GROUPS && !self.groups.contains_key(&key) {
            self.ungrouped += 1;
            return None;
        }
        let group = self.groups.entry(key).or_insert_with_key(|key| Group {
            group: key.clone(),
            reason: bounded(letter.reason()),
            error: error.clone(),
            count: 0,
            oldest: None,
            newest: None,
        });
        group.count += 1;
        if group.error != error {
            group.error = pattern(&error);
        }
        let at = letter.failed_at().map(timestamp);
        group.oldest = group.oldest.take().into_iter().chain(at.clone()).min();
        group.newest = group.newest.take().max(at);
        Some(group)
    }

    /// The largest first.
    pub(crate) fn groups(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.values().collect();
        groups.sort_by_key(|group| (Reverse(group.count), &group.group));
        groups
    }
}

/// The same in every process, so that a group seen in the console can be named on the command line.
pub(super) fn group_of(letter: &DeadLetter) -> String {
    let mut sum = flate2::Crc::new();
    sum.update(letter.reason().as_bytes());
    sum.update(b"\0");
    sum.update(pattern(&bounded(letter.error())).as_bytes());
    format!("{:08x}", sum.sum())
}

/// Puts `#` for each number, and each longer word with a digit. `u64` is no id.
fn pattern(error: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let mut pattern = String::with_capacity(error.len());
    for piece in error.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c| !in_word(c));
        let varies = word.contains(|c: char| c.is_ascii_digit())
            && (word.len() > 4 || !word.starts_with(|c: char| c.is_ascii_alphabetic()));
        // `SKU-` says what kind of id it is; `aaaa-` is a part of one.
        let kind = word.split_inclusive(['-', '_']).next().filter(|kind| {
            !kind.contains(|c: char| c.is_ascii_digit())
                && kind.contains(|c: char| c.is_ascii_alphabetic() && !c.is_ascii_hexdigit())
        });
        match varies {
            true => pattern.extend([kind.unwrap_or_default(), "#"]),
            false => pattern += word,
        }
        pattern += &piece[word.len()..];
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{Message, names};

    fn letter(error: &str) -> DeadLetter {
        DeadLetter::new(Message::text("").with_header(names::ERROR, error))
    }

    #[test]
    fn numbers_and_ids_do_not_split_a_group() {
        assert_eq!(
            pattern("주문 17: no SKU-9 for a3f1c2d4-aaaa-4bbb, expected u64 at -1.5"),
            "주문 #: no SKU-# for #, expected u64 at #.#"
        );
    }

    #[test]
    fn a_group_shows_its_error_as_it_is_until_two_differ() {
        let mut survey = Survey::default();
        survey.add(&letter("status 503"));
        assert_eq!(
            survey.add(&letter("status 503")).unwrap().error,
            "status 503"
        );
        assert_eq!(survey.add(&letter("status 504")).unwrap().error, "status #");
    }

    #[test]
    fn letters_beyond_the_last_group_are_still_counted() {
        let mut survey = Survey::default();
        for length in (1..=MOST_GROUPS + 5).chain([1]) {
            survey.add(&letter(&"x".repeat(length)));
        }
        assert_eq!((survey.groups().len(), survey.ungrouped), (MOST_GROUPS, 5));
        assert_eq!(survey.groups()[0].count, 2);
    }
}
