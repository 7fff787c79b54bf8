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
    /// Those of an outer application, for the types that it has none of.
    outer: Option<Arc<Self>>,
    /// The application is only being described.
    pub(crate) may_be_missing: bool,
}

impl States {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.values.insert(TypeId::of::<T>(), Arc::new(value));
    }

    pub(crate) fn inherit(&mut self, outer: &Self) {
        self.outer = Some(Arc::new(outer.clone()));
    }

    /// The `T` that was given, bare or in an `Arc`.
    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        if let Some(value) = self.values.get(&TypeId::of::<T>()) {
            return value.clone().downcast().ok().map(State);
        }
        match self.values.get(&TypeId::of::<Arc<T>>()) {
            Some(shared) => shared.downcast_ref().cloned().map(State),
            None => self.outer.as_ref()?.get(),
        }
    }
}
