//! Lets a [`Converter`], whose methods are generic, be chosen at run time.

use std::any::Any;
use std::cell::Cell;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};

use super::Converter;
use crate::support::text::BoxError;

type Read = fn(&mut dyn erased_serde::Deserializer<'_>) -> erased_serde::Result<Box<dyn Any>>;

thread_local! {
    /// Reads the type that is wanted. `Deserialize` takes no argument that could say which.
    static WANTED: Cell<Option<Read>> = const { Cell::new(None) };
}

pub(super) struct Wanted(Box<dyn Any>);

impl<'de> Deserialize<'de> for Wanted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let elsewhere = || D::Error::custom("a converter must decode on the thread that calls it");
        let read = WANTED.get().ok_or_else(elsewhere)?;
        let value = read(&mut <dyn erased_serde::Deserializer>::erase(deserializer));
        value.map(Self).map_err(D::Error::custom)
    }
}

pub(super) trait Erased: Send + Sync {
    fn label(&self) -> &str;
    fn write(&self, value: &dyn erased_serde::Serialize) -> Result<Vec<u8>, BoxError>;
    fn read_wanted(&self, body: &[u8]) -> Result<Wanted, BoxError>;
}

impl<C: Converter> Erased for C {
    fn label(&self) -> &str {
        self.content_type()
    }

    fn write(&self, value: &dyn erased_serde::Serialize) -> Result<Vec<u8>, BoxError> {
        self.encode(&value)
    }

    fn read_wanted(&self, body: &[u8]) -> Result<Wanted, BoxError> {
        self.decode(body)
    }
}

impl dyn Erased {
    pub(super) fn read<T: DeserializeOwned + 'static>(&self, body: &[u8]) -> Result<T, BoxError> {
        let outer = WANTED.replace(Some(|from| Ok(Box::new(T::deserialize(from)?))));
        let value = self.read_wanted(body);
        WANTED.set(outer);
        Ok(*value?
            .0
            .downcast()
            .map_err(|_| "the converter gave another type")?)
    }
}
