//! Finds annotated functions: each attribute leaves a descriptor, which the linker gathers.

use std::any::TypeId;
use std::panic::Location;

use super::App;

/// What an attribute emits for one function.
pub struct Descriptor {
    /// The module that the function is in.
    pub module: &'static str,
    /// Its line, so that functions register in the order they were written.
    pub line: u32,
    /// The type of the function, which is its own.
    pub function: fn() -> TypeId,
    /// Registers the builders that say what the attributes said.
    pub register: fn(App) -> App,
}

inventory::collect!(Descriptor);

/// The annotated functions in some modules and below. Made by [`components!`](crate::components).
#[derive(Clone, Debug)]
#[must_use]
pub struct Components {
    modules: Vec<String>,
}

impl Components {
    /// `paths` are as they were written in the module `caller`.
    #[doc(hidden)]
    pub fn __of(caller: &str, paths: &[&str]) -> Self {
        Self {
            modules: paths.iter().map(|path| absolute(caller, path)).collect(),
        }
    }

    pub(super) fn add_to(self, app: &mut App, at: &Location<'_>) {
        for module in &self.modules {
            let mut found = within(module);
            if found.is_empty() {
                app.mistakes.push(format!(
                    "`components!` at {}:{}: nothing in `{module}` or below is annotated; call it \
                     in a module above the listeners, or name theirs: `components!(crate::jobs)`",
                    at.file(),
                    at.line()
                ));
            }
            found.sort_by_key(|descriptor| (descriptor.module, descriptor.line));
            found
                .into_iter()
                .for_each(|descriptor| app.discover(descriptor));
        }
    }
}

fn within(module: &str) -> Vec<&'static Descriptor> {
    let inside = |descriptor: &&Descriptor| {
        let below = descriptor.module.strip_prefix(module);
        below.is_some_and(|below| below.is_empty() || below.starts_with("::"))
    };
    inventory::iter::<Descriptor>().filter(inside).collect()
}

/// Resolves a path as a `use` in `caller` would: a child module if there is one, else a crate.
fn absolute(caller: &str, path: &str) -> String {
    let mut segments: Vec<&str> = caller.split("::").collect();
    for (index, segment) in path.split("::").map(str::trim).enumerate() {
        match segment {
            "self" => {}
            "crate" => segments.truncate(1),
            "super" => drop(segments.pop()),
            "" => segments.clear(),
            name if index == 0 && within(&format!("{caller}::{name}")).is_empty() => {
                segments = vec![name];
            }
            name => segments.push(name),
        }
    }
    segments.join("::")
}

impl App {
    pub(super) fn discover(&mut self, descriptor: &Descriptor) {
        let function = (descriptor.function)();
        if !self.discovered.contains(&function) {
            self.discovered.push(function);
            *self = (descriptor.register)(std::mem::take(self));
        }
    }

    pub(super) fn discover_function<F: 'static>(&mut self, at: &Location<'_>) {
        let is_it = |descriptor: &&Descriptor| (descriptor.function)() == TypeId::of::<F>();
        match inventory::iter::<Descriptor>().find(is_it) {
            Some(descriptor) => self.discover(descriptor),
            None => self.mistakes.push(format!(
                "`{}`, registered at {}:{}: it has no #[listener] or #[scheduled] attribute; add \
                 one, or wrap it in `Listener::new` or `Job::new`",
                std::any::type_name::<F>(),
                at.file(),
                at.line()
            )),
        }
    }
}
