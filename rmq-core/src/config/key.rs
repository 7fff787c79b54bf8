//! Keys, and Spring's relaxed spelling of them.
//!
//! `virtual-host`, `virtualHost`, `virtual_host` and `VIRTUAL_HOST` are one name.

/// One step of a key: a name, a list index, or one word of a variable's name.
#[derive(Clone)]
pub(super) struct Segment {
    pub(super) name: String,
    pub(super) folded: String,
    pub(super) is_index: bool,
    /// How many segments, from this one on, a YAML or TOML file wrote as one dotted key.
    pub(super) span: usize,
}

impl Segment {
    pub(super) fn named(name: &str) -> Segment {
        Segment {
            name: name.to_owned(),
            folded: fold(name),
            is_index: false,
            span: 1,
        }
    }

    pub(super) fn index(index: usize) -> Segment {
        Segment {
            is_index: true,
            ..Segment::named(&index.to_string())
        }
    }

    /// The list position that this stands for; variables write it as a plain word.
    pub(super) fn position(&self) -> Option<usize> {
        self.name.parse().ok()
    }
}

/// The form in which all spellings of a name are equal.
pub(super) fn fold(name: &str) -> String {
    name.chars()
        .filter(|c| !matches!(c, '-' | '_'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// Splits `servers[0].host`. Brackets also keep a name with dots whole: `routes[order.created]`.
pub(super) fn parse(key: &str) -> Vec<Segment> {
    let mut path = Vec::new();
    let mut rest = key.trim();
    while !rest.is_empty() {
        if let Some((inside, after)) = rest.strip_prefix('[').and_then(|r| r.split_once(']')) {
            let mut segment = Segment::named(inside);
            segment.is_index = segment.position().is_some();
            path.push(segment);
            rest = after;
        } else if let Some(after) = rest.strip_prefix('.') {
            rest = after;
        } else {
            let mut ends = rest.match_indices(['.', '[']).map(|(at, _)| at);
            let (name, after) = rest.split_at(ends.find(|at| *at > 0).unwrap_or(rest.len()));
            path.push(Segment::named(name.trim()));
            rest = after;
        }
    }
    path
}

/// Splits the key of a YAML mapping or TOML table, remembering that it was written as one.
pub(super) fn parse_nested(key: &str) -> Vec<Segment> {
    // `.csv` is no path, and would lose its dot.
    if key.split('.').any(str::is_empty) {
        return vec![Segment::named(key)];
    }
    let mut path = parse(key);
    let span = path.iter().take_while(|s| !s.is_index).count();
    match path.first_mut() {
        Some(first) => first.span = span.max(1),
        None => path.push(Segment::named(key)),
    }
    path
}

/// Splits a variable's name into words. Which of them belong together depends on the key asked for.
pub(super) fn words(variable: &str) -> Vec<Segment> {
    variable
        .split(['_', '.', '-'])
        .filter(|word| !word.is_empty())
        .map(Segment::named)
        .collect()
}

/// The folded names of a path, run together.
pub(super) fn squash(path: &[Segment]) -> String {
    path.iter().map(|segment| &*segment.folded).collect()
}

/// Writes a path as a dotted key.
pub(super) fn join(path: &[Segment]) -> String {
    let mut key = String::new();
    for segment in path {
        if segment.is_index {
            key.push_str(&format!("[{}]", segment.name));
        } else {
            if !key.is_empty() {
                key.push('.');
            }
            key.push_str(&segment.name);
        }
    }
    key
}

/// The candidate that `name` is most likely a misspelling of.
pub(super) fn nearest<T: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    let name = fold(name);
    candidates
        .into_iter()
        .min_by_key(|candidate| strsim::osa_distance(&name, &fold(candidate.as_ref())))
}
