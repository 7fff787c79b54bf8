//! Gathers what is registered and what listeners state into one topology.

use std::panic::Location;

use crate::listener::Plan;
use crate::topology::{Binding, Exchange, Queue, Topology};

/// Where something was registered.
pub(crate) type Place = &'static Location<'static>;

#[derive(Clone)]
pub(crate) enum Declaration {
    Queue(Queue),
    Exchange(Exchange),
    Binding(Binding),
}

/// Adds to `mistakes` all that clashes, or could never route.
pub(crate) fn topology_of(
    declarations: &[(Declaration, Place)],
    listeners: &[Plan],
    mistakes: &mut Vec<String>,
) -> Topology {
    let (mut topology, mut bindings) = (Topology::default(), Vec::new());
    for (declaration, at) in declarations {
        let place = format!("what is registered at {}:{}", at.file(), at.line());
        let added = match declaration {
            Declaration::Queue(queue) => topology.add_queue(queue.clone()),
            Declaration::Exchange(exchange) => topology.add_exchange(exchange.clone()),
            Declaration::Binding(binding) => {
                bindings.push((place.clone(), binding));
                topology.add_binding(binding.clone())
            }
        };
        mistakes.extend(added.err().map(|text| format!("{place}: {text}")));
    }
    for plan in listeners {
        let origin = &plan.routes[0].origin;
        let clashes = plan.contribute(&mut topology);
        mistakes.extend(clashes.iter().map(|text| format!("{origin}: {text}")));
        bindings.extend(plan.bindings.iter().map(|b| (origin.to_string(), b)));
    }
    // An exchange's type may be stated after its bindings, so these are checked last.
    for (place, binding) in bindings {
        let flaw = topology.check_routing(binding).err();
        mistakes.extend(flaw.map(|text| format!("{place}: {text}")));
    }
    topology
}
