//! Hands serde the items of a list, and the keys and values of a section.

use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess};

use super::error::Error;
use super::node::Node;

pub(super) struct Items<'b, 'a>(pub(super) std::vec::IntoIter<Node<'b, 'a>>);

impl<'de> SeqAccess<'de> for Items<'_, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|node| node.read(seed)).transpose()
    }
}

pub(super) struct Entries<'b, 'a> {
    nodes: std::vec::IntoIter<(String, Node<'b, 'a>)>,
    value: Option<Node<'b, 'a>>,
}

impl<'b, 'a> Entries<'b, 'a> {
    pub(super) fn new(nodes: Vec<(String, Node<'b, 'a>)>) -> Self {
        Entries {
            nodes: nodes.into_iter(),
            value: None,
        }
    }
}

impl<'de> MapAccess<'de> for Entries<'_, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((name, node)) = self.nodes.next() else {
            return Ok(None);
        };
        self.value.insert(node).piece(&name).read(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let node = self.value.take();
        let node = node.ok_or_else(|| Error::custom("a value was asked for before its key"))?;
        node.read(seed)
    }
}
