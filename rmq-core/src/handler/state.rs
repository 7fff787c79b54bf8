//! Values that an application shares with its listeners and jobs.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

/// A value given to [`App::state`](crate::App::state), as a parameter. It derefs to the value.
#[derive(Debug)]
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, for calling a listener directly in a unit test.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> From<Arc<T>> for State<T> {
    fn from(value: Arc<T>) -> Self {
        Self(value)
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// One value of each type.
#[derive(Clone, Default)]
pub(crate) struct States {
    values: BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>,
    /// The application is only being described.
    pub(crate) may_be_missing: bool,
}

impl States {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.values.insert(TypeId::of::<T>(), Arc::new(value));
    }

    /// Adds those of an outer application, where it has none of their type.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        let own = std::mem::replace(self, outer.clone());
        self.values.extend(own.values);
    }

    /// The `T` that was given, bare or in an `Arc`.
    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        match self.values.get(&TypeId::of::<T>()) {
            Some(value) => value.clone().downcast().ok().map(State),
            None => (self.values.get(&TypeId::of::<Arc<T>>())?)
                .downcast_ref()
                .cloned()
                .map(State),
        }
    }
}
