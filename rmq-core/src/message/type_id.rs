//! The type ids that Rust types state with `#[message(type_id = "...")]`.
//!
//! They are kept in a registry rather than a trait, so `convert_and_send` can take any
//! `Serialize` value and still label the ones that have an id.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

/// What `#[message]` registers.
pub struct TypeName {
    types: fn() -> [TypeId; 5],
    name: &'static str,
}

impl TypeName {
    /// Names `T`, and the pointers to it that serialise as it does.
    pub const fn of<T: 'static>(name: &'static str) -> Self {
        let types = || {
            let (boxed, shared) = (TypeId::of::<Box<T>>(), TypeId::of::<Arc<T>>());
            [
                TypeId::of::<T>(),
                TypeId::of::<&T>(),
                TypeId::of::<&&T>(),
                boxed,
                shared,
            ]
        };
        Self { types, name }
    }
}

inventory::collect!(TypeName);

/// The id that `T` states.
pub(crate) fn of<T: ?Sized>() -> Option<&'static str> {
    static NAMES: LazyLock<HashMap<TypeId, &'static str>> = LazyLock::new(|| {
        let stated = inventory::iter::<TypeName>();
        stated
            .flat_map(|stated| (stated.types)().map(|id| (id, stated.name)))
            .collect()
    });
    NAMES.get(&typeid::of::<T>()).copied()
}
