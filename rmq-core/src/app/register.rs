//! The kinds of thing that `App::register` takes.

use super::{App, Components};
use crate::contract::{Declaration, Place, Sends};
use crate::listener::Listener;
use crate::schedule::Job;
use crate::topology::{Binding, Exchange, Queue};

/// What [`App::register`] takes. `M` only tells the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be registered",
    note = "register the name of an annotated function, `components!()`, or a `Listener`, `Job`, \
            `Queue`, `Exchange` or `Binding`; a shared value goes in `.state(..)`"
)]
pub trait Register<M> {
    #[doc(hidden)]
    fn add_to(self, app: &mut App, at: Place);
}

impl Register<()> for Components {
    fn add_to(self, app: &mut App, at: Place) {
        Components::add_to(self, app, at);
    }
}

impl Register<()> for Listener {
    fn add_to(self, app: &mut App, _: Place) {
        app.listeners.push(self);
    }
}

impl Register<()> for Job {
    fn add_to(self, app: &mut App, _: Place) {
        app.jobs.push(self);
    }
}

impl Register<()> for Sends {
    fn add_to(self, app: &mut App, _: Place) {
        app.sends.push(self);
    }
}

macro_rules! declarations {
    ($($kind:ident),*) => {$(
        impl Register<()> for $kind {
            fn add_to(self, app: &mut App, at: Place) {
                app.declarations.push((Declaration::$kind(self), at));
            }
        }
    )*};
}

declarations!(Queue, Exchange, Binding);

macro_rules! functions {
    (@impl $($A:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<F: Fn($($A),*) -> R + 'static, R, $($A),*> Register<fn($($A),*) -> R> for F {
            fn add_to(self, app: &mut App, at: Place) {
                app.discover_function::<F>(at);
            }
        }
    };
    () => { functions!(@impl); };
    ($A:ident $($rest:ident)*) => {
        functions!(@impl $A $($rest)*);
        functions!($($rest)*);
    };
}

functions!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12);
