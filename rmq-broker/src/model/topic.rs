//! Topic patterns in a trie, so that matching costs by the length of the key and not by the
//! number of bindings. `*` stands for one word, `#` for any number.

use std::collections::{BTreeMap, HashMap};

pub(super) struct Trie<T> {
    values: Vec<T>,
    words: HashMap<Box<[u8]>, Trie<T>>,
    one: Option<Box<Trie<T>>>,
    any: Option<Box<Trie<T>>>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            words: HashMap::new(),
            one: None,
            any: None,
        }
    }
}

/// The empty key has no words, while `.` has two empty ones.
fn words(key: &[u8]) -> Vec<&[u8]> {
    if key.is_empty() {
        Vec::new()
    } else {
        key.split(|byte| *byte == b'.').collect()
    }
}

impl<T: Copy + PartialEq> Trie<T> {
    pub(super) fn insert(&mut self, pattern: &[u8], value: T) {
        let node = words(pattern).into_iter().fold(self, Self::child);
        node.values.push(value);
    }

    /// Removes one occurrence of the value.
    pub(super) fn remove(&mut self, pattern: &[u8], value: T) {
        self.remove_below(&words(pattern), value);
    }

    /// Adds the values of all patterns that match. A value may come more than once.
    pub(super) fn matches(&self, key: &[u8], found: &mut Vec<T>) {
        self.walk(&words(key), found, &mut BTreeMap::new());
    }

    fn child(&mut self, word: &[u8]) -> &mut Self {
        match word {
            b"*" => self.one.get_or_insert_default(),
            b"#" => self.any.get_or_insert_default(),
            _ => self.words.entry(word.into()).or_default(),
        }
    }

    fn is_leaf(&self) -> bool {
        self.words.is_empty() && self.one.is_none() && self.any.is_none()
    }

    fn remove_below(&mut self, pattern: &[&[u8]], value: T) {
        let Some((&word, rest)) = pattern.split_first() else {
            if let Some(position) = self.values.iter().position(|other| *other == value) {
                self.values.swap_remove(position);
            }
            return;
        };
        let child = self.child(word);
        child.remove_below(rest, value);
        if child.values.is_empty() && child.is_leaf() {
            match word {
                b"*" => self.one = None,
                b"#" => self.any = None,
                _ => drop(self.words.remove(word)),
            }
        }
    }

    /// `tried` holds, for each `#` node, how many suffixes of the key it has been given. Without
    /// it, a pattern with many `#` would take exponential time.
    fn walk(&self, key: &[&[u8]], found: &mut Vec<T>, tried: &mut BTreeMap<*const Self, usize>) {
        match self.any.as_deref() {
            None => {}
            Some(any) if any.is_leaf() => found.extend(&any.values),
            Some(any) => {
                let done = tried.entry(any).or_default();
                let untried = *done..=key.len();
                *done = (key.len() + 1).max(*done);
                for length in untried {
                    any.walk(&key[key.len() - length..], found, tried);
                }
            }
        }
        let Some((&word, rest)) = key.split_first() else {
            return found.extend(&self.values);
        };
        for child in [self.words.get(word), self.one.as_deref()]
            .into_iter()
            .flatten()
        {
            child.walk(rest, found, tried);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[&[u8]], key: &[&[u8]]) -> bool {
        match (pattern, key) {
            ([], _) => key.is_empty(),
            ([b"#", rest @ ..], _) => (0..=key.len()).any(|skip| by_definition(rest, &key[skip..])),
            (_, []) => false,
            ([word, rest @ ..], [first, others @ ..]) => {
                (*word == b"*" || word == first) && by_definition(rest, others)
            }
        }
    }

    fn random_key(rng: &mut fastrand::Rng) -> Vec<u8> {
        let word = |rng: &mut fastrand::Rng| ["a", "b", "", "*", "#", "a*"][rng.usize(..6)];
        let words: Vec<_> = (0..rng.usize(..6)).map(|_| word(rng)).collect();
        words.join(".").into_bytes()
    }

    #[test]
    fn matches_exactly_the_patterns_that_fit_while_they_come_and_go() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut patterns: Vec<_> = (0..30).map(|id| (id, random_key(&mut rng))).collect();
            let mut trie = Trie::default();
            patterns
                .iter()
                .for_each(|(id, pattern)| trie.insert(pattern, *id));
            while !patterns.is_empty() {
                let key = random_key(&mut rng);
                let mut found = Vec::new();
                trie.matches(&key, &mut found);
                found.sort_unstable();
                found.dedup();
                let fitting = patterns
                    .iter()
                    .filter(|(_, p)| by_definition(&words(p), &words(&key)));
                assert_eq!(
                    found,
                    fitting.map(|(id, _)| *id).collect::<Vec<_>>(),
                    "seed {seed}"
                );
                let (id, pattern) = patterns.remove(rng.usize(..patterns.len()));
                trie.remove(&pattern, id);
            }
            assert!(
                trie.is_leaf() && trie.values.is_empty(),
                "seed {seed} left nodes behind"
            );
        }
    }

    #[test]
    fn a_pattern_of_many_hashes_visits_each_suffix_once() {
        let mut trie = Trie::default();
        trie.insert(("#.".repeat(120) + "a").as_bytes(), ());
        let mut found = Vec::new();
        trie.matches(["a"; 120].join(".").as_bytes(), &mut found);
        assert_eq!(found.len(), 1);
    }
}
